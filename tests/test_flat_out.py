"""A flat-out flood is stopped between two ticks, and honest bursts as fast are not."""

import random
from dataclasses import replace

import pytest

from sdn_guard.core.commands import ReadCounters
from sdn_guard.core.configuration import Configuration
from sdn_guard.core.flows.polling import QUICK_READ_BURST, Poller
from sdn_guard.core.identities import ICMP, TCP, UDP
from sdn_guard.settings import Settings
from tests.simulation import HOMES, A, N, Simulation, V
from tests.traffic import Traffic

AT_A = HOMES[A]
FLOODS = {
    "bare SYNs": Traffic(AT_A, A, V, TCP, requests=9000, is_raw=True),
    "bare SYNs and resets": Traffic(AT_A, A, V, TCP, requests=9000, resets=9000, is_raw=True),
    "empty datagrams": Traffic(AT_A, A, V, UDP, plain=40_000, size=42),
    "pings": Traffic(AT_A, A, V, ICMP, requests=40_000),
}
PINGS = FLOODS["pings"]


def send_for(simulation, milliseconds, traffic):
    """With no tick, so that nothing but its packet-ins can make the controller act."""
    for _ in range(milliseconds):
        simulation.now += 0.001
        for kind, rate in traffic.rates.items():
            simulation.send(traffic.port, traffic.frame(kind), rate // 1000, most_packet_ins=8)


@pytest.fixture
def simulation():
    return Simulation()


@pytest.mark.parametrize("name", FLOODS)
def test_a_flat_out_flood_is_limited_without_waiting_for_a_poll(simulation, name):
    send_for(simulation, 24, FLOODS[name])
    assert simulation.blocked() == {(AT_A, A)}


@pytest.mark.parametrize(
    "burst",
    [
        Traffic(AT_A, A, V, TCP, requests=40_000),  # a new client, 200 ms from its server
        Traffic(AT_A, A, V, UDP, plain=40_000, size=1400),  # a video's first frames
        replace(PINGS, requests=5000),
    ],
)
def test_a_burst_that_a_real_program_might_send_is_left_alone(simulation, burst):
    send_for(simulation, 40, burst)
    simulation.run(1)
    assert not simulation.drops


def test_pings_that_a_stalled_controller_hears_all_at_once_are_not_flat_out(simulation):
    slow = replace(PINGS, requests=100)
    for victim in (V, N):
        simulation.burst(AT_A, [replace(slow, destination=victim).frame()] * 100)
        simulation.run(0.1)
    simulation.run(1, slow)
    assert not simulation.drops


def test_a_fixed_pace_of_polls_is_kept():
    simulation = Simulation(fast_poll_seconds=1, busy_poll_seconds=1, idle_poll_seconds=1)
    send_for(simulation, 40, PINGS)
    assert not simulation.drops


def test_floods_in_many_switches_share_a_few_readings():
    poller, switches = Poller(Configuration(Settings()), {}, {}), range(500)
    for switch in switches:
        poller.add(switch)
    asked = [
        command
        for switch in random.Random(0).choices(switches, k=2000)
        for command in poller.read_meters_now(switch, now=100.0)
    ]
    assert len({(each.switch, each.lane) for each in asked}) == len(asked) == QUICK_READ_BURST
    assert all(isinstance(each, ReadCounters) and not each.with_flows for each in asked)
