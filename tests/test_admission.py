"""A rush of unknown sources: spoofed ones cost few entries, and a real crowd loses nothing."""

import pytest

from sdn_guard.core.flows.admission import NEW_FLOW_BURST, STRANGER_BURST
from sdn_guard.core.identities import ICMP, TCP, UDP, Port
from tests.frames import mac_of
from tests.simulation import HOMES, A, Simulation, V
from tests.traffic import Traffic

UPLINK, ROUTER = Port(1, 5), mac_of("10.0.0.5")


def request(number, protocol):
    source = f"10.200.{number >> 7}.{number % 128 + 1}"
    return Traffic(UPLINK, source, V, protocol, requests=1, macs={"sender": ROUTER})


def counted_at_the_uplink(simulation):
    return [flow for flow in simulation.counted() if flow.port == UPLINK]


def test_few_entries_go_before_the_aggregate_of_spoofed_sources():
    simulation = Simulation()
    for number in range(120):
        simulation.burst(UPLINK, [request(number, TCP).frame()])
        simulation.now += 0.0005
    *first, last = counted_at_the_uplink(simulation)
    assert last.is_aggregate and len(first) <= STRANGER_BURST + 3


def test_one_stranger_that_returns_brings_the_whole_crowd_its_entries():
    simulation, crowd = Simulation(), [request(n, TCP) for n in range(NEW_FLOW_BURST)]
    simulation.burst(UPLINK, [each.frame() for each in crowd])
    simulation.tick()
    simulation.send(UPLINK, crowd[50].frame())
    assert set(counted_at_the_uplink(simulation)) == {each.flow for each in crowd}


@pytest.mark.parametrize("hosts", [100, 200, 280])
def test_a_crowd_that_starts_to_ping_within_a_fifth_of_a_second_loses_nothing(hosts):
    simulation = Simulation()
    for tick in range(200):
        for ping in (request(number, ICMP) for number in range(tick % 8, hosts, 8)):
            assert simulation.send(UPLINK, ping.frame())[HOMES[V]] == 1
            answer = Traffic(HOMES[V], V, ping.source, ICMP, plain=1, macs={"receiver": ROUTER})
            simulation.send(HOMES[V], answer.frame())
        simulation.tick()


def test_answered_pings_from_ever_new_sources_are_stopped_all_the_same():
    simulation = Simulation()
    for number in range(5000):
        ping = request(number, ICMP)
        if simulation.send(UPLINK, ping.frame())[HOMES[V]]:
            answer = Traffic(HOMES[V], V, ping.source, ICMP, plain=1, macs={"receiver": ROUTER})
            simulation.send(HOMES[V], answer.frame())
        if number % 25 == 0:
            simulation.tick()
    assert simulation.blocked() == {(UPLINK, "any")}


def test_packet_ins_that_come_seconds_late_do_not_restart_a_flows_entry():
    simulation, stream = Simulation(), Traffic(HOMES[A], A, V, UDP, plain=200, size=200)
    simulation.run(0.1, stream)
    added_at = simulation.counted()[stream.flow].added_at
    for _ in range(10):
        simulation.run(0.5, stream)
        simulation.obey(simulation.guard.packet_in(HOMES[A], stream.frame(), True, simulation.now))
    assert simulation.counted()[stream.flow].added_at == added_at


def test_an_entry_that_has_gone_unreported_is_put_back():
    simulation, stream = Simulation(), Traffic(HOMES[A], A, V, UDP, plain=200, size=200)
    simulation.run(1, stream)
    entry = simulation.counted()[stream.flow]
    simulation.switches[1].tables.remove(entry)
    simulation.run(2, stream)
    assert stream.flow in simulation.counted()
