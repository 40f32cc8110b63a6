"""A switch too full to refresh its counters quickly, where new flows are counted by meters."""

from dataclasses import replace

import pytest

from sdn_guard.core.commands import SampleFlow
from sdn_guard.core.flows.polling import Poller
from sdn_guard.core.identities import ICMP, TCP, UDP, Counter
from sdn_guard.openflow.pipeline import PACKET_IN_METERS, Reason, meter_id
from tests.frames import mac_of, unreachable
from tests.simulation import HOMES, A, N, Simulation, V
from tests.traffic import Traffic

AT_A, AT_V, _ = HOMES.values()
SYNS = Traffic(AT_A, A, V, TCP, requests=3000)


@pytest.fixture
def full(monkeypatch):
    monkeypatch.setattr(Poller, "_refresh_seconds", lambda *_: 0.16)
    simulation = Simulation()
    simulation.packet_ins_per_tick = 8
    return simulation


def is_sampled(simulation, traffic):
    switch = simulation.switches[traffic.port.switch]
    return switch.send(traffic.port.number, traffic.frame()).packet_ins == 1


def inflate(simulation, reason, packets, size, is_carried):
    """Add packets to one of the meters of A's port, without a packet-in."""
    switch = simulation.switches[AT_A.switch]
    meter = switch.meters[meter_id(AT_A.number, list(PACKET_IN_METERS).index(reason))]
    meter.packets_in += packets
    meter.bytes_in += packets * size
    switch.ports[AT_A.number].receive(packets * is_carried, size)


@pytest.mark.parametrize(
    "flood", [replace(SYNS, resets=3000), Traffic(AT_A, A, V, UDP, plain=3000)]
)
def test_a_new_flood_is_blocked_before_two_refreshes_could_end(full, flood):
    for _ in range(6):
        full.send(AT_V, unreachable(A, V, UDP))
    full.run(0.25, flood)
    assert full.blocked() == {(AT_A, A)}


def test_without_meters_it_is_blocked_later(full):
    full.switches[AT_A.switch].has_meters = False
    full.run(0.25, SYNS)
    assert not full.drops
    full.run(1, SYNS)
    assert full.blocked() == {(AT_A, A)}


def test_a_burst_is_not_counted_both_by_meters_and_by_its_entries(full):
    burst = Traffic(AT_A, A, V, UDP, plain=9000)
    for _ in range(6):
        full.send(AT_V, unreachable(A, V, UDP))
    full.run(0.075, burst)
    full.run(2)
    assert not full.drops


def test_a_client_that_completes_its_handshakes_is_left_alone(full):
    data = Traffic(AT_A, A, V, TCP, plain=12_000)
    full.run(0.025, SYNS)
    full.run(2, SYNS, data, Traffic(AT_V, V, A, TCP, plain=9000, accepts=3000))
    assert not full.drops


@pytest.mark.parametrize("has_talked", [False, True])
def test_a_conversation_is_remembered_when_other_new_flows_interrupt_it(full, has_talked):
    talk = Traffic(AT_A, A, V, TCP, plain=100) if has_talked else SYNS
    lookup = Traffic(AT_A, A, N, UDP, plain=1)
    full.burst(AT_A, [each.frame() for each in (SYNS, talk, lookup, lookup, *[SYNS] * 8)])
    assert is_sampled(full, SYNS) != has_talked


def test_a_slow_flow_is_not_charged_with_others_that_share_its_meter(full):
    checks = Traffic(AT_A, A, V, TCP, requests=200)
    full.run(0.025, checks)
    upload = Traffic(AT_A, A, N, TCP, plain=20_000)
    full.send(AT_A, upload.frame())
    handle = full.table.handle[full.table.flows.number(upload.flow)]
    full.obey([SampleFlow(upload.flow, int(handle), True, frozenset(Counter))])
    full.run(2, checks, upload, Traffic(HOMES[N], N, A, TCP, plain=9000))
    assert not full.drops


@pytest.mark.parametrize(("size", "is_carried"), [(60, False), (1400, True)])
def test_nor_with_packets_that_its_port_or_its_packet_ins_belie(full, size, is_carried):
    for _ in range(20):
        full.run(0.025, Traffic(AT_A, A, V, TCP, requests=200))
        inflate(full, Reason.SAMPLE, 100, size, is_carried)
    assert not full.drops


def test_new_flows_cannot_keep_a_flood_in_an_old_one_from_being_read(full):
    data = Traffic(AT_A, A, V, TCP, plain=100)
    full.run(1, data, Traffic(AT_V, V, A, TCP, plain=100))
    for n in range(15):
        decoy = Traffic(HOMES[N]._replace(number=4 + n % 5), f"10.0.1.{n}", V, UDP, plain=400)
        full.run(0.1, data, SYNS, decoy)
    assert full.blocked() == {(AT_A, A)}


def test_nor_with_frames_that_are_of_no_flow(full):
    pings = Traffic(AT_A, A, V, ICMP, requests=200)
    for _ in range(20):
        full.run(0.025, pings)
        full.send(AT_A, (mac_of(V) + mac_of(N) + b"\x88\xcc").ljust(60, b"\0"))
        inflate(full, 0, 50, 60, is_carried=True)
    assert not full.drops


@pytest.mark.parametrize("viewed", [0.25, 0.4])
def test_a_stream_whose_viewer_soon_leaves_is_no_flood_although_its_count_was_spoilt(full, viewed):
    video = Traffic(AT_A, A, V, UDP, plain=5000, size=1300)
    full.run(0.025, video)
    full.send(AT_A, unreachable(N, A, UDP))
    full.run(viewed, video)
    for _ in range(6):
        full.send(AT_V, unreachable(A, V, UDP))
    full.run(2, video)
    assert not full.drops


def test_packet_ins_are_still_heeded_when_the_switch_has_emptied(full, monkeypatch):
    full.run(0.05, Traffic(AT_A, A, V, TCP, requests=200))
    monkeypatch.undo()
    full.run(1, Traffic(AT_A, A, V, TCP, plain=5000), Traffic(AT_V, V, A, TCP, plain=5000))
    assert not full.drops


def test_an_upload_whose_acknowledgements_are_seen_late_is_left_alone(full):
    upload = Traffic(AT_A, A, V, TCP, plain=5000, size=1400)
    full.run(0.3, upload)
    full.run(1, upload, Traffic(AT_V, V, A, TCP, plain=2500))
    assert not full.drops


@pytest.mark.parametrize("completes", [False, True])
def test_a_new_aggregate_is_counted_by_meters_unless_its_clients_complete_their_handshakes(
    full, completes
):
    full.packet_ins_per_tick = 1
    for tick in range(14):
        sources = [f"10.7.{tick}.{n}" for n in range(1, 101)]
        traffic = [Traffic(AT_A, source, V, TCP, requests=40) for source in sources]
        for source in sources * completes:
            traffic += (
                Traffic(AT_V, V, source, TCP, accepts=40),
                Traffic(AT_A, source, V, TCP, plain=80),
            )
        for each in traffic:
            each.macs = {"sender": mac_of(A)} if each.port == AT_A else {"receiver": mac_of(A)}
        full.run(0.025, *traffic)
    assert full.blocked() == (set() if completes else {(AT_A, "any")})
