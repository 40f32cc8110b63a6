"""A switch whose count table is smaller than our budgets."""

import pytest

from sdn_guard.core.commands import CountFlow, ForgetFlow
from sdn_guard.core.identities import TCP, UDP, Port
from sdn_guard.openflow.pipeline import Table
from tests.frames import frame
from tests.simulation import HOMES, A, N, Simulation, V
from tests.traffic import Traffic


def crowded(capacity):
    """A neighbour keeps more flows going than the switch can count."""
    simulation = Simulation()
    switch = simulation.switches[1]
    # A UDP flow takes one entry, and a TCP flow five.
    switch.table_limits[Table.COUNT] = len(switch.entries(Table.COUNT)) + capacity
    chatter = [Traffic(HOMES[N], N, f"10.9.0.{n}", UDP, plain=1) for n in range(1, 2 * capacity)]
    simulation.run(0.5, *chatter)
    return simulation, chatter


@pytest.mark.parametrize("capacity", [12, 17, 25, 40])
def test_a_flood_that_finds_no_room_is_blocked_promptly(capacity):
    simulation, chatter = crowded(capacity)
    simulation.run(0.9, Traffic(HOMES[A], A, V, TCP, requests=3000), *chatter)
    assert simulation.blocked() == {(HOMES[A], A)}


@pytest.mark.parametrize("capacity", [12, 17, 25, 40])
def test_a_conversation_that_finds_no_room_is_left_alone(capacity):
    simulation, chatter = crowded(capacity)
    near = "10.0.0.4"
    upload = Traffic(HOMES[A], A, near, TCP, plain=9000, requests=500, size=1400)
    answers = Traffic(Port(1, 4), near, A, TCP, plain=4000, accepts=500)
    simulation.run(3, upload, answers, *chatter)
    assert simulation.blocked() == set()


def test_a_burst_of_refusals_cuts_the_budget_once():
    simulation = Simulation()
    guard, now = simulation.guard, simulation.now
    sent = [
        command
        for number in range(1, 81)
        for command in guard.packet_in(HOMES[N], frame(N, f"10.9.0.{number}", UDP), True, now)
        if isinstance(command, CountFlow)
    ]
    forgotten = [
        command for each in sent[60:] for command in guard.no_room_to_count(1, each.handle, now)
    ]
    assert all(isinstance(command, ForgetFlow) for command in forgotten)
    assert 20 < len(forgotten) <= 30
