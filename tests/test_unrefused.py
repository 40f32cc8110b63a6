"""Floods that nobody refuses, each beside the honest traffic that looks most like it."""

import itertools
import random
from ipaddress import ip_network

import dpkt
import pytest

from sdn_guard.core.identities import ICMP, TCP, UDP, Port, packed_address
from tests.frames import arp, frame, mac_of, unreachable
from tests.hosts import Server
from tests.simulation import HOMES, A, N, Simulation, V
from tests.traffic import Made, Traffic

AT_A, AT_V, AT_N = HOMES.values()
SIX = "fd00::1", "fd00::2"
TO_V = {"sender": mac_of(A), "receiver": mac_of(V)}
draw = random.Random(0)


def rising(number):
    return 1024 + number


def any_port(_):
    return draw.randrange(32768, 61000)


def one_port(_):
    return 5000


def same(_):
    return b"X" * 100


def varied(_):
    return draw.randbytes(100)


def few(_):
    return bytes([draw.randrange(4)]) * 100


def udp(rate, port, payload, ends=(A, V), service=7000):
    def make(n):
        datagram = dpkt.udp.UDP(sport=port(n), dport=service, data=payload(n))
        return frame(*ends, UDP, datagram, **TO_V).ljust(60, b"\0")

    return Made(AT_A, make, rate)


def icmp(rate, kind, payload, ends=(A, V), port=AT_A, **macs):
    protocol = 58 if ":" in ends[0] else ICMP
    head = bytes([kind]) + bytes(7)
    return Made(port, lambda n: frame(*ends, protocol, head + payload(n), **(macs or TO_V)), rate)


def not_ip(rate, payload):
    return Made(AT_A, lambda n: mac_of(V) + mac_of(A) + b"\x88\xb5" + payload(n), rate)


def too_long(ends):
    sound = frame(*ends, UDP, bytes(40), **TO_V)
    return Made(AT_A, lambda _: sound[:-10], 5000)


@pytest.fixture
def simulation():
    simulation = Simulation()
    simulation.packet_ins_per_tick = 6
    return simulation


FLOODS = {
    "rising ports": udp(5000, rising, same),
    "rising ports over IPv6": udp(5000, rising, same, SIX),
    "empty and padded": udp(5000, one_port, lambda _: b""),
    **{f"ICMP type {kind}": icmp(5000, kind, varied) for kind in (0, 3, 11, 13)},
    **{f"ICMPv6 type {kind}": icmp(5000, kind, varied, SIX) for kind in (1, 3, 129)},
    "not IP": not_ip(5000, same),
    "bad IPv4 length": too_long((A, V)),
    "bad IPv6 length": too_long(SIX),
}
SLOW_FLOODS = {
    "SYNs": Traffic(AT_A, A, V, TCP, requests=100, is_raw=True),
    "UDP": udp(100, rising, same),
    "pings that nobody answers": icmp(100, 8, same),
}
HONEST = {
    "a stream that repeats itself": udp(5000, one_port, same),
    "one counter from new sockets": udp(2000, any_port, same),
    "a few counters from rising ports": udp(2000, rising, few),
    "queries from rising ports": udp(2000, rising, varied),
    "a traceroute": udp(40, rising, same),
    "keep-alives": udp(20, one_port, lambda _: b""),
    "fast pings": icmp(200, 8, varied),
    "neighbour advertisements": icmp(2000, 136, varied, SIX),
    "a protocol that is not IP": not_ip(5000, varied),
    "a client of a host that is down": Traffic(AT_A, A, V, TCP, requests=200),
}


@pytest.mark.parametrize("name", FLOODS)
def test_a_flood_is_stopped_within_a_second_and_its_senders_other_traffic_goes_on(simulation, name):
    other = Traffic(AT_A, A, N, UDP, plain=50, size=200)
    simulation.run(1, FLOODS[name], other)
    assert simulation.run(2, FLOODS[name], other) == pytest.approx([0, 1], abs=0.01)


@pytest.mark.parametrize("name", SLOW_FLOODS)
def test_a_slow_flood_is_stopped_within_five_seconds(simulation, name):
    simulation.run(5, SLOW_FLOODS[name])
    assert simulation.run(1, SLOW_FLOODS[name])[0] <= 0.2


@pytest.mark.parametrize("name", HONEST)
def test_its_look_alikes_lose_nothing(simulation, name):
    assert simulation.run(6, HONEST[name]) == pytest.approx([1])
    assert not simulation.drops


def test_a_flood_at_a_service_that_answers_keeps_its_rule_and_the_service_gets_none(simulation):
    simulation.hosts.append(Server(AT_V, V, is_up=True))
    flood = udp(2000, rising, same)
    simulation.run(1, flood)
    assert simulation.run(5, flood)[0] < 0.01
    assert simulation.blocked() == {(AT_A, A)}


def test_a_flood_beside_a_stream_between_the_same_hosts_is_stopped_alone(simulation):
    stream, flood = udp(1000, one_port, varied, service=5004), udp(2000, rising, same)
    simulation.run(2, stream)
    simulation.run(1.5, stream, flood)
    assert simulation.run(3, stream, flood) == pytest.approx([1, 0], abs=0.01)


def test_a_rule_against_frames_that_are_not_ip_spares_ip_and_outlasts_a_restart(simulation):
    traffic = not_ip(5000, same), udp(100, one_port, varied)
    simulation.run(1, *traffic)
    assert simulation.blocked() == {(AT_A, mac_of(A).hex(":"))}
    simulation.disconnect(1)
    simulation.connect(1)
    assert simulation.run(2, *traffic) == pytest.approx([0, 1], abs=0.01)

    guard, now = simulation.guard, simulation.now
    simulation.obey(guard.operator.block(ip_network("10.9.0.0/16"), 60, "", now))
    simulation.obey(guard.operator.unblock(next(iter(guard.blocks.by_serial)), None, now))
    assert simulation.run(2, *traffic) == pytest.approx([1, 1])
    (pardon,) = guard.overview(simulation.now)["pardons"]
    guard.operator.end_pardon([packed_address(pardon["source"])], None)
    simulation.run(1, *traffic)
    assert simulation.rules()


def test_smurf_is_stopped_at_the_spoofer_and_the_hosts_that_answer_are_not_blamed(simulation):
    asking = icmp(200, 8, same, (V, "10.255.255.255"), sender=mac_of(A), receiver=b"\xff" * 6)
    answers = icmp(200, 0, same, (N, V), AT_N, sender=mac_of(N), receiver=mac_of(V))
    while not simulation.drops and simulation.now < 110:
        simulation.run(0.025, asking, answers)
    assert simulation.run(2, asking) == [0]
    assert simulation.blocked() == {(AT_A, V)}


def test_answered_pings_may_all_carry_one_payload(simulation):
    answers = icmp(200, 0, same, (V, A), AT_V, sender=mac_of(V), receiver=mac_of(A))
    assert simulation.run(5, icmp(200, 8, same), answers) == pytest.approx([1, 1])


def test_errors_about_real_traffic_are_no_flood(simulation):
    stream = Traffic(AT_N, N, A, UDP, plain=1000, size=200)
    simulation.run(2, stream)
    errors = Made(AT_A, lambda _: unreachable(N, A, UDP), 1000)
    assert simulation.run(3, stream, errors) == pytest.approx([1, 1])


def test_a_refusal_counts_from_a_gateway_whose_virtual_address_sends_nothing(simulation):
    virtual, stream = bytes.fromhex("00005e000101"), {"plain": 1500, "size": 200}
    flood = Traffic(AT_A, A, V, UDP, **stream, macs={"receiver": virtual})
    simulation.run(0.025, flood)
    for _ in range(6):
        simulation.send(AT_V, unreachable(A, V, UDP))
    simulation.run(1, flood)
    (block,) = simulation.guard.blocks.by_serial.values()
    assert "refused_rate" in block.reason


def test_a_refused_stream_that_crosses_a_router_is_stopped_where_it_enters(simulation):
    legs, stream = {"10.0.0.4": Port(1, 4), "10.0.0.5": Port(1, 5)}, {"plain": 3000, "size": 200}
    for address, leg in legs.items():
        simulation.send(leg, arp(address))
    near, far = map(mac_of, legs)
    entering = Traffic(AT_A, A, V, UDP, **stream, macs={"receiver": near})
    passed_on = Traffic(Port(1, 5), A, V, UDP, **stream, macs={"sender": far, "ttl": 63})
    simulation.run(0.025, entering, passed_on)
    for _ in range(6):
        simulation.send(AT_V, unreachable(A, V, UDP, receiver=far))
        simulation.send(Port(1, 4), unreachable(A, V, UDP, sender=near))
    for _ in range(40):
        simulation.run(0.025, entering, *([] if simulation.drops else [passed_on]))
    assert simulation.blocked() == {(AT_A, A)}


def test_a_server_is_not_taken_for_a_spoofer_when_a_router_passes_on_its_errors(simulation):
    inner, outer = Port(1, 4), Port(1, 5)
    for address, leg in (("10.0.0.4", inner), ("10.0.0.5", outer)):
        simulation.send(leg, arp(address))
    near, far, server = mac_of("10.0.0.4"), mac_of("10.0.0.5"), "10.0.0.9"

    def exchange(rate):
        there, back = {"plain": rate, "size": 200}, {"plain": rate, "size": 200, "is_answer": True}
        return [
            Traffic(AT_A, A, server, UDP, **there, macs={"receiver": near}),
            Traffic(outer, A, server, UDP, **there, macs={"sender": far, "ttl": 63}),
            Traffic(Port(2, 2), server, A, UDP, **back, macs={"receiver": far}),
            Traffic(inner, server, A, UDP, **back, macs={"sender": near, "ttl": 63}),
        ]

    for each in exchange(100):
        simulation.send(each.port, each.frame())
    simulation.run(1, *exchange(100))
    for _ in range(6):
        simulation.send(Port(2, 2), unreachable(A, server, UDP, receiver=far))
        simulation.send(inner, unreachable(A, server, UDP, sender=near))
    simulation.run(2, *exchange(2000))
    assert not simulation.drops


def test_a_switch_without_meters_is_not_asked_for_a_whole_stream():
    simulation = Simulation()
    simulation.obey(simulation.guard.meters_refused(1) or [])
    simulation.run(0.5, stream := udp(5000, one_port, varied))
    assert not simulation.switches[1].send(1, stream.frame()).packet_ins
    simulation.run(2, udp(5000, rising, same))
    assert not simulation.drops


@pytest.mark.parametrize(("rate", "returns"), [(40, False), (120, False), (80, True)])
def test_ever_new_sources_are_reported_unless_they_go_on_talking(caplog, rate, returns):
    simulation, numbers = Simulation(), itertools.count()
    for _ in range(330):
        for number in itertools.islice(numbers, rate // 40):
            source = f"10.200.{number >> 8}.{number & 255}"
            for _ in range(1 + 2 * returns):
                simulation.send(AT_A, frame(source, V, UDP, draw.randbytes(20), **TO_V))
        simulation.tick()
    assert caplog.text.count("CHURN at switch 1 port 1: ") == (not returns)
    assert simulation.guard.overview(simulation.now)["churning_ports"] == (not returns)


def test_a_router_is_spared_while_a_neighbour_floods_the_same_victim(simulation):
    leg, far = Port(1, 5), mac_of("10.0.0.5")
    near = {"receiver": mac_of("10.0.0.4")}
    entering = Traffic(AT_A, A, V, TCP, requests=2000, macs=near)
    its_resets = Traffic(AT_A, A, V, TCP, resets=100, macs={**near, "ttl": 30})
    passed_on = Traffic(leg, A, V, TCP, requests=2000, macs={"sender": far, "ttl": 63}, is_raw=True)
    direct = Traffic(AT_N, N, V, TCP, requests=2000)
    simulation.send(Port(1, 4), arp("10.0.0.4"))
    while (AT_A, A) not in simulation.blocked() and simulation.now < 105:
        simulation.run(0.025, entering, its_resets, passed_on, direct)
    simulation.run(1, entering, direct)
    assert simulation.blocked() == {(AT_A, A), (AT_N, N)}


def test_a_flood_that_shows_first_in_a_routers_copy_is_stopped_where_it_enters(simulation):
    simulation.guard._stats._rota.begin = lambda *_: []  # the surveys are all taken
    near, far = mac_of("10.0.0.4"), mac_of("10.0.0.5")
    empty = dpkt.udp.UDP(sport=5000, dport=7000)
    padded = Made(AT_A, lambda _: frame(A, V, UDP, empty, receiver=near).ljust(60, b"\0"), 400)
    passed_on = Made(Port(1, 5), lambda _: frame(A, V, UDP, empty, sender=far, ttl=63), 400)
    simulation.send(Port(1, 4), arp("10.0.0.4"))
    while not simulation.drops and simulation.now < 105:
        simulation.run(0.025, padded, passed_on)
    assert simulation.blocked() == {(AT_A, A)}


def test_a_router_is_spared_while_a_slow_flood_is_stopped_and_its_queue_drains(simulation):
    slow = {"requests": 80, "is_raw": True}
    entering = Traffic(AT_A, A, V, TCP, **slow, macs={"receiver": mac_of("10.0.0.4")})
    passed_on = Traffic(
        Port(1, 5), A, V, TCP, **slow, macs={"sender": mac_of("10.0.0.5"), "ttl": 63}
    )
    simulation.send(Port(1, 4), arp("10.0.0.4"))
    while not simulation.drops and simulation.now < 110:
        simulation.run(0.025, entering, passed_on)
    simulation.run(0.8, entering, passed_on)
    assert simulation.blocked() == {(AT_A, A)}
    simulation.run(3, entering, passed_on)  # it was no copy after all
    assert len(simulation.blocked()) == 2
