"""A fault inside a turn, and a framework that lacks something that we patch."""

import random
import sys
from types import SimpleNamespace

import pytest

from sdn_guard.core.guard import Guard
from sdn_guard.core.identities import ICMP, TCP
from sdn_guard.errors import UserError
from sdn_guard.openflow import connection, patches
from sdn_guard.openflow.choice import module
from sdn_guard.openflow.turns import RECURRING_FAULTS, RECURRING_SECONDS, Turns
from tests.frames import arp
from tests.simulation import HOMES, A, N, Simulation, V
from tests.traffic import Traffic

FLOOD = Traffic(HOMES[A], A, V, TCP, requests=3000)
PINGS = Traffic(HOMES[N], N, V, ICMP, requests=10), Traffic(HOMES[V], V, N, ICMP, plain=10)


class Faulty(Simulation):
    """Each event is a turn, as in the application."""

    def __init__(self):
        self.turns, self.has_given_up = None, False
        super().__init__()

    def take_turn(self, event, *arguments):
        self.turns = self.turns or Turns(self.dispatcher, lambda: self.now, self._give_up)
        with self.turns.turn():
            event(*arguments)

    def _give_up(self):
        self.has_given_up = True


def fail_once(monkeypatch, owner, name, when):
    """Let it do its work, and then raise, the first time that `when` says so of its result."""
    working = getattr(owner, name)

    def failing(*arguments):
        if when(result := working(*arguments)):
            monkeypatch.setattr(owner, name, working)
            raise RuntimeError("a fault")
        return result

    monkeypatch.setattr(owner, name, failing)


def test_a_block_whose_command_was_lost_still_reaches_its_switch(monkeypatch):
    simulation = Faulty()
    fail_once(monkeypatch, Guard, "counters_read", lambda _: simulation.guard.blocks.by_serial)
    while not simulation.turns.faults:
        simulation.run(0.025, FLOOD)
    assert simulation.blocked() == {(HOMES[A], A)}
    assert [block.state for block in simulation.guard.blocks.by_serial.values()] == ["active"]


@pytest.mark.parametrize("seed", range(12))
def test_whichever_command_is_lost_the_flood_is_stopped_and_the_rest_arrives(monkeypatch, seed):
    simulation, countdown = Faulty(), iter(range(random.Random(seed).randrange(40), -99, -1))
    fail_once(monkeypatch, connection, "encode", lambda _: next(countdown) == 0)
    newcomer = HOMES[N]._replace(number=5)
    simulation.send(newcomer, arp("10.0.0.5"))
    simulation.run(1, FLOOD, *PINGS)
    assert simulation.turns.faults == 1
    assert simulation.run(1, FLOOD, *PINGS) == pytest.approx([0, 1, 1], abs=0.01)
    assert set(simulation.send(HOMES[V], Traffic(HOMES[V], V, "10.0.0.5", ICMP, 1).frame())) >= {
        newcomer
    }


@pytest.mark.parametrize("spacing", [0.1, RECURRING_SECONDS / (RECURRING_FAULTS - 2)])
def test_only_a_fault_that_keeps_recurring_ends_the_process(spacing):
    now, ends = [0.0], []
    dispatcher = SimpleNamespace(flush=lambda: None, reconcile=lambda: None)
    turns = Turns(dispatcher, lambda: now[0], lambda: ends.append(turns.faults))
    for _ in range(RECURRING_FAULTS):
        now[0] += spacing
        with turns.turn():
            raise RuntimeError("a fault")
    assert ends == ([RECURRING_FAULTS] if spacing < 1 else [])


def test_a_fault_that_recovery_cannot_get_past_ends_the_process_at_once():
    ends, broken = [], SimpleNamespace(flush=lambda: 1 / 0, reconcile=lambda: None)
    with Turns(broken, lambda: 0.0, lambda: ends.append("ended")).turn():
        pass
    assert ends == ["ended"]


@pytest.mark.parametrize(
    ("owner", "name", "patch"),
    [
        (module("controller.controller"), "StreamServer", patches.open_servers_with),
        (module("controller.controller").Datapath, "serve", patches.wrap_connections),
        (
            module("controller.ofp_handler").OFPHandler,
            "_hello_failed",
            patches.refuse_versions_with,
        ),
    ],
)
def test_a_patch_whose_target_is_missing_names_it(monkeypatch, owner, name, patch):
    monkeypatch.delattr(owner, name)
    with pytest.raises(UserError, match=f"cannot run on .*, which has no .*{name}"):
        patch(sys.exit)
