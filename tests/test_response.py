"""Who is blocked and who is not, with the whole core and the shipped model."""

import logging
import random

import dpkt
import pytest

from sdn_guard.core.identities import ICMP, TCP, UDP
from sdn_guard.openflow.pipeline import Table
from tests.frames import frame, mac_of, unreachable
from tests.simulation import HOMES, A, N, Simulation, V, rate_model
from tests.traffic import Traffic

AT_A, AT_V, AT_N = HOMES.values()
SYN_FLOOD = Traffic(AT_A, A, V, TCP, requests=2000)
RESETS = Traffic(AT_V, V, A, TCP, plain=2000)
VIDEO = Traffic(AT_A, A, V, UDP, plain=3000, size=1300)


def refuse(simulation, source=A, port=AT_V, **options):
    for _ in range(6):
        simulation.send(port, unreachable(source, V, UDP, **options))


def test_a_flood_is_blocked_at_its_port_and_explained_once(caplog):
    simulation = Simulation()
    (flood, bystander) = simulation.run(8, SYN_FLOOD, Traffic(AT_N, N, V, ICMP, requests=5))
    assert flood < 0.1
    assert bystander == 1
    assert simulation.blocked() == {(AT_A, A)}
    (line,) = [message for message in caplog.messages if "BLOCKED" in message]
    assert line.startswith(f"BLOCKED {A} at switch 1 port 1: 2,000 SYNs a second to {V}:80, none")
    assert "unfinished_rate 2000 >" in line


def test_a_burst_of_one_window_blocks_nobody():
    simulation = Simulation(rate_model(100))
    for _ in range(10):
        simulation.run(0.05, SYN_FLOOD)
        simulation.run(0.95)
    assert not simulation.drops


def test_a_block_is_renewed_without_a_gap_and_ends_despite_pings():
    simulation = Simulation()
    simulation.run(1, SYN_FLOOD)
    for _ in range(60):
        assert simulation.blocked()
        simulation.run(0.5, SYN_FLOOD)
    assert len(simulation.drops) < 10
    simulation.run(
        10.5, Traffic(AT_A, A, V, ICMP, requests=20), Traffic(AT_A, A, V, TCP, requests=2)
    )
    assert not simulation.blocked()


@pytest.mark.parametrize("delay", [0.05, 0.9])
def test_a_flood_is_blocked_although_other_packets_used_up_the_victims_errors(delay):
    simulation, flood = Simulation(), Traffic(AT_A, A, V, 253, plain=3000)
    refuse(simulation)
    simulation.run(1, Traffic(AT_A, A, V, UDP, plain=200))
    simulation.run(delay, flood)
    assert not simulation.drops
    simulation.send(AT_V, unreachable(A, V, 253, code=2))
    simulation.run(0.7, flood)
    assert simulation.blocked() == {(AT_A, A)}


def test_a_tunnel_whose_far_end_closes_is_no_flood():
    simulation, tunnel = Simulation(), Traffic(AT_A, A, V, 47, plain=3000)
    for second in range(8):
        if second > 2:
            simulation.send(AT_V, unreachable(A, V, 47, code=2))
        simulation.run(1, tunnel)
    assert not simulation.drops


@pytest.mark.parametrize(("errors", "protocol"), [(1, UDP), (6, UDP), (1, 47)])
def test_a_refused_connection_does_not_count_against_a_later_stream(errors, protocol):
    simulation, stream = Simulation(), Traffic(AT_A, A, V, protocol, plain=2000)
    for _ in range(errors):
        simulation.send(AT_V, unreachable(A, V, TCP, code=2))
    simulation.run(1, Traffic(AT_A, A, V, TCP, requests=1))
    simulation.run(1.2, stream)
    for _ in range(6):
        simulation.send(AT_V, unreachable(A, V, protocol))
    simulation.run(2, stream)
    assert not simulation.drops


def test_one_refused_probe_does_not_count_against_a_tunnel_that_then_comes_up():
    simulation = Simulation()
    simulation.send(AT_V, unreachable(A, V, 47, code=2))
    simulation.run(1, Traffic(AT_A, A, V, 47, plain=1))
    simulation.run(2, Traffic(AT_A, A, V, 47, plain=2000))
    assert not simulation.drops


def test_a_request_for_smaller_packets_is_no_refusal():
    simulation = Simulation()
    refuse(simulation, code=4)
    simulation.run(2, VIDEO)
    assert not simulation.drops


def test_a_stream_whose_viewer_leaves_is_no_flood():
    simulation = Simulation()
    simulation.run(2, VIDEO)
    for _ in range(10):
        refuse(simulation)
        simulation.run(1, VIDEO)
    assert not simulation.drops


@pytest.mark.parametrize("mac", [mac_of(N), mac_of(V)])
def test_a_third_party_cannot_refuse_a_stream_for_its_receiver(mac):
    simulation = Simulation()
    simulation.run(0.1, Traffic(AT_V, V, N, ICMP, requests=20))
    refuse(simulation, port=AT_N, sender=mac)
    simulation.run(3, VIDEO)
    assert not simulation.drops


@pytest.mark.parametrize(
    ("flood", "replies"),
    [
        (SYN_FLOOD, RESETS),
        (SYN_FLOOD, Traffic(AT_V, V, A, TCP, accepts=2000)),
        (Traffic(AT_A, A, V, ICMP, requests=2000), Traffic(AT_V, V, A, ICMP, plain=2000)),
        (Traffic(AT_A, A, V, UDP, plain=2000), Traffic(AT_V, V, A, UDP, plain=6000)),
        (Traffic(AT_A, A, V, TCP, plain=2000), Traffic(AT_V, V, A, TCP, resets=2000)),
    ],
)
def test_not_even_a_careless_model_blocks_a_victim_for_its_replies(flood, replies):
    simulation = Simulation(rate_model(500))
    simulation.run(3, flood, replies)
    assert (AT_V, V) not in simulation.blocked()


def test_replies_are_not_scored_while_the_requests_cannot_be_read():
    simulation = Simulation(rate_model(500))
    simulation.mute_switches.add(AT_A.switch)
    simulation.run(3, SYN_FLOOD, RESETS)
    assert not simulation.drops


@pytest.mark.parametrize("mac", [mac_of(A), mac_of(N)])
def test_a_client_is_not_blamed_for_the_resets_that_its_spoofer_provokes(mac):
    simulation = Simulation()
    client = Traffic(AT_N, N, V, TCP, plain=4000, requests=1000, size=200)
    server = Traffic(AT_V, V, N, TCP, plain=3000, accepts=1000, size=400)
    simulation.run(1, client, server)
    client.resets, server.accepts = 5000, 6000
    simulation.run(3, client, server, Traffic(AT_A, N, V, TCP, requests=5000, macs={"sender": mac}))
    assert simulation.blocked() == {(AT_A, N)}


def test_the_clients_of_a_blocked_host_are_not_blocked_in_turn():
    simulation = Simulation(block_whole_source=True)
    served = Traffic(AT_A, A, N, TCP, plain=10, accepts=10)
    simulation.run(1, SYN_FLOOD, served)
    simulation.run(3, SYN_FLOOD, served, Traffic(AT_N, N, A, TCP, requests=1000))
    assert simulation.blocked() == {(AT_A, A)}


def test_observing_reports_and_drops_nothing(caplog):
    simulation = Simulation(mode="observe")
    simulation.run(2, SYN_FLOOD)
    assert not simulation.drops
    assert caplog.text.count("WOULD BLOCK") == 1


def test_a_rule_that_the_switch_refuses_is_reported_as_failed(caplog):
    simulation = Simulation()
    simulation.switches[1].table_limits[Table.ADMIT] = 0
    with caplog.at_level(logging.INFO):
        simulation.run(2, SYN_FLOOD)
    assert "FAILED to block" in caplog.text
    assert "BLOCKED" not in caplog.text


def test_a_switch_that_reconnects_gets_its_blocks_back():
    simulation = Simulation()
    simulation.run(1, SYN_FLOOD)
    simulation.disconnect(1)
    del simulation.switches[1]  # it restarts with empty tables
    simulation.connect(1)
    assert simulation.blocked() == {(AT_A, A)}


def test_flows_are_bounded_and_leave_nothing_behind():
    simulation = Simulation(per_port=10)
    simulation.run(0.5, *[Traffic(AT_A, A, f"10.1.0.{n}", UDP, plain=40) for n in range(30)])
    assert 0 < sum(f.port == AT_A and not f.is_aggregate for f in simulation.counted()) <= 10
    simulation.run(35)
    table = simulation.table
    assert not simulation.counted()
    assert not any(
        map(len, (table.flows, table.sources, table.directions, table.targets, table.pairs))
    )


@pytest.mark.parametrize("resets", [300, 5000])
def test_a_client_cannot_get_its_server_blocked_with_resets(resets):
    simulation = Simulation()
    download = Traffic(AT_V, V, A, TCP, plain=2000, size=1500)
    simulation.run(3, download, Traffic(AT_A, A, V, TCP, plain=1000, resets=resets))
    assert (AT_V, V) not in simulation.blocked()


def test_connections_that_close_and_then_reset_are_no_flood():
    simulation = Simulation()
    client = Traffic(AT_A, A, V, TCP, plain=6000, requests=2000, closes=2000, resets=2000)
    simulation.run(3, client, Traffic(AT_V, V, A, TCP, plain=6000, accepts=2000, closes=2000))
    assert not simulation.drops


@pytest.mark.parametrize("first_receiver", [mac_of("10.0.0.99"), bytes(6)])
def test_a_stream_that_began_at_a_stale_mac_address_is_not_astray_for_ever(first_receiver):
    simulation = Simulation()
    simulation.send(AT_A, frame(A, V, UDP, receiver=first_receiver))
    simulation.run(3, VIDEO)
    assert not simulation.drops


def test_a_stream_outlasts_its_receivers_port_going_down():
    simulation = Simulation()
    simulation.obey(simulation.guard.port_changed(AT_V, False, simulation.now))
    simulation.run(5, VIDEO)
    assert not simulation.drops


def test_a_third_party_cannot_pass_a_streamer_off_as_a_spoofer():
    simulation, invented = Simulation(), mac_of("10.0.0.99")
    for _ in range(90):
        simulation.send(AT_N, frame(V, A, UDP, sender=mac_of(N), receiver=invented))
        simulation.send(AT_N, unreachable(V, A, UDP, sender=invented))
        simulation.run(0.5, VIDEO)
    assert not simulation.drops


def test_a_group_is_not_taken_for_the_all_nodes_address_whose_mac_it_shares():
    simulation, macs = Simulation(), {"receiver": bytes.fromhex("333300000001")}
    stream = Traffic(AT_N, "fd00::3", "ff15::1", UDP, plain=3000, size=1300, macs=macs)
    simulation.run(
        2, stream, Traffic(AT_A, "fd00::1", "ff02::1", UDP, plain=3000, size=200, macs=macs)
    )
    assert simulation.blocked() == {(AT_A, "fd00::1")}


def test_a_busy_monitor_is_no_carpet_bomber():
    simulation, hosts = Simulation(), [f"10.1.0.{n}" for n in range(1, 17)]
    at_v = {"receiver": mac_of(V)}
    pings = [Traffic(AT_A, A, host, ICMP, requests=50, macs=at_v) for host in hosts]
    answers = [Traffic(AT_V, host, A, ICMP, plain=50, macs={"sender": mac_of(V)}) for host in hosts]
    simulation.run(5, *pings, *answers)
    assert not simulation.drops


@pytest.mark.parametrize("seed", range(4))
def test_jitter_round_a_harmless_rate_is_not_a_flood_and_a_steady_excess_is(seed):
    simulation, draw = (
        Simulation(fast_poll_seconds=0.05, busy_poll_seconds=0.05),
        random.Random(seed),
    )
    for _ in range(120):
        simulation.run(0.05, Traffic(HOMES[A], A, V, TCP, requests=draw.uniform(160, 440)))
    assert not simulation.drops
    simulation.run(1.2, Traffic(HOMES[A], A, V, TCP, requests=500))
    assert simulation.drops


@pytest.mark.parametrize(("port", "is_blocked"), [(9, True), (5006, False)])
def test_errors_block_only_the_stream_that_drew_them(port, is_blocked):
    simulation = Simulation()
    for _ in range(6):
        simulation.run(0.1, Traffic(HOMES[A], A, V, UDP, plain=50, size=200, service=9))
        simulation.send(HOMES[V], unreachable(A, V, UDP, dpkt.udp.UDP(dport=9)))
    simulation.run(1, Traffic(HOMES[A], A, V, UDP, plain=3000, size=1300, service=port))
    assert bool(simulation.drops) == is_blocked


@pytest.mark.parametrize(("stall", "speed"), [(0.3, 4), (0.5, 2), (1, 2), (0.4, 1.5)])
def test_a_backlog_that_a_stalled_switch_passes_on_is_no_flood(stall, speed):
    simulation = Simulation()
    simulation.run(2, Traffic(AT_A, A, V, ICMP, requests=280))
    simulation.run(stall)
    simulation.run(stall / (speed - 1), Traffic(AT_A, A, V, ICMP, requests=280 * speed))
    assert not simulation.drops
    simulation.run(2, Traffic(AT_A, A, V, ICMP, requests=900))
    assert simulation.drops


def test_a_health_check_may_reset_its_connections_late_but_not_go_on_resetting():
    simulation, resets = Simulation(), Traffic(AT_A, A, V, TCP, resets=280)
    simulation.run(2, Traffic(AT_A, A, V, TCP, requests=280), Traffic(AT_V, V, A, TCP, accepts=280))
    simulation.run(2, resets)
    assert not simulation.drops
    simulation.run(3, resets)
    assert simulation.drops


def test_a_victim_is_not_blamed_for_resets_that_are_held_up():
    simulation = Simulation()
    simulation.run(0.025, Traffic(AT_V, V, A, TCP, resets=40))
    simulation.run(4, Traffic(AT_A, A, V, TCP, plain=200))
    simulation.run(0.5, Traffic(AT_V, V, A, TCP, resets=1600))
    assert not simulation.drops


def test_a_flood_within_a_slow_stream_is_not_taken_for_its_backlog():
    simulation, flood = Simulation(), Traffic(AT_A, A, V, UDP, plain=1000, size=200)
    simulation.run(3, Traffic(AT_A, A, V, UDP, plain=50, size=200))
    refuse(simulation)
    simulation.run(0.6, flood)
    assert simulation.drops
