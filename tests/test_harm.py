"""Ordinary traffic that looks like a flood, and floods that hide as ordinary traffic."""

import itertools

import pytest

from sdn_guard.core.commands import RateLimit
from sdn_guard.core.guard import Listeners
from sdn_guard.core.identities import ICMP, TCP, UDP, Port
from sdn_guard.core.mitigation.records import record_of
from tests.frames import arp, mac_of, unreachable
from tests.hosts import Client, Server
from tests.simulation import HOMES, A, N, Simulation, V, rate_model
from tests.traffic import Repeated, Traffic, connection

AT_A, AT_V, AT_N = HOMES.values()
ELSEWHERE = Traffic(AT_A, A, N, UDP, plain=50, size=200)
EVERYONE = {"receiver": b"\xff" * 6}


def served(requests, service=80):
    """Short connections that complete."""
    talk = {"plain": 3 * requests, "closes": requests, "service": service}
    return [
        Traffic(AT_A, A, V, TCP, requests=requests, **talk),
        Traffic(AT_V, V, A, TCP, accepts=requests, is_answer=True, **talk),
    ]


def syns(rate, service=80, answer="plain"):
    """SYNs that are refused, or with `answer="accepts"` are taken and then reset."""
    resets = rate if answer == "accepts" else 0
    return [
        Traffic(AT_A, A, V, TCP, requests=rate, resets=resets, service=service),
        Traffic(AT_V, V, A, TCP, service=service, is_answer=True, **{answer: rate}),
    ]


def test_a_rule_covers_the_flood_and_nothing_else_that_its_sender_does(caplog):
    simulation, upload = Simulation(), connection(AT_A, A, AT_V, V, 80, rate=200)
    simulation.packet_ins_per_tick = 20
    simulation.run(1, *upload, *served(20, service=443))
    flood = Traffic(AT_A, A, V, TCP, requests=5000)
    of_the_flood, *others = simulation.run(5, flood, ELSEWHERE, *upload, *served(20, 443))
    assert of_the_flood < 0.1
    assert others == pytest.approx([1] * 5)
    (rule,) = simulation.rules()
    assert str(rule).startswith(f"SYN to {V}")
    limited, blocked = caplog.messages
    assert limited.startswith(f"LIMITED {A} at switch 1 port 1: 5,020 SYNs a second to {V}")
    assert "; it did not slow down when limited (unfinished_rate " in blocked


def test_a_blocked_flood_stays_the_top_talker():
    simulation = Simulation()
    simulation.run(3, Traffic(AT_A, A, V, TCP, requests=2000), ELSEWHERE)
    first, second = simulation.guard.overview(simulation.now)["talkers"]
    assert (first["destination"], first["blocked"], second["blocked"]) == (V, True, False)
    assert first["packet_rate"] == pytest.approx(2000, rel=0.05)


def test_the_whole_source_is_dropped_where_the_settings_ask_for_that():
    simulation, flood = Simulation(block_whole_source=True), Traffic(AT_A, A, V, TCP, requests=5000)
    simulation.run(1, flood)
    assert simulation.run(15, flood, ELSEWHERE) == [0, 0]


def test_a_scan_spares_the_services_that_its_sender_uses():
    simulation, scan = Simulation(), Traffic(AT_A, A, V, TCP, requests=3000, service=None)
    simulation.run(1, *served(20))
    simulation.run(1, scan, *served(20))
    of_the_scan, *others = simulation.run(12, scan, *served(20))
    assert of_the_scan < 0.01
    assert others == pytest.approx([1, 1])


def test_a_flood_at_a_spared_service_gets_a_rule_of_its_own():
    simulation, scan = Simulation(), Traffic(AT_A, A, V, TCP, requests=3000, service=None)
    simulation.run(1, *served(20))
    simulation.run(1, scan)
    simulation.run(1.5, scan, flood := Traffic(AT_A, A, V, TCP, requests=3000))
    assert max(simulation.run(2, scan, flood)) < 0.01


@pytest.mark.parametrize(("falls_to", "action"), [(10, "limit"), (1000, "drop")])
def test_only_a_sender_that_falls_to_near_its_limit_escapes_a_drop(falls_to, action):
    simulation = Simulation()
    while not simulation.drops:
        simulation.run(0.025, *syns(2000))
    simulation.run(1, Traffic(AT_A, A, V, TCP, requests=falls_to))
    assert [block.action for block in simulation.guard.blocks.by_serial.values()] == [action]


def test_the_clients_of_a_service_that_stops_are_left_alone_for_a_minute():
    simulation = Simulation()
    simulation.run(2, *served(400))
    assert simulation.run(55, *syns(1200)) == pytest.approx([1, 1])
    simulation.run(7, *syns(1200))
    assert simulation.blocked() == {(AT_A, A)}


@pytest.mark.parametrize(("service", "is_left"), [(80, True), (81, False)])
def test_a_load_balancer_may_be_refused_by_a_backend_that_never_was_up(service, is_left):
    simulation = Simulation()
    refused = [
        Traffic(AT_A, A, N, TCP, requests=800, service=service),
        Traffic(AT_N, N, A, TCP, plain=800, service=service, is_answer=True),
    ]
    simulation.run(3, *served(400), *refused)
    assert bool(simulation.drops) != is_left


def test_one_odd_window_does_not_end_an_outage():
    simulation = Simulation()
    simulation.run(2, *served(400))
    simulation.run(2, *syns(1200))
    simulation.run(0.1, *syns(1200), Traffic(AT_A, A, V, TCP, resets=300))
    simulation.run(2, *syns(1200))
    assert not simulation.drops


def test_there_is_no_outage_while_the_service_plainly_serves_others():
    simulation, talk = Simulation(), {"plain": 60, "closes": 20}
    others = [
        Traffic(AT_N, N, V, TCP, requests=20, **talk),
        Traffic(AT_V, V, N, TCP, accepts=20, is_answer=True, **talk),
    ]
    simulation.run(2, *served(400), *others)
    simulation.run(2.5, Traffic(AT_A, A, V, TCP, requests=1200), *others)
    assert simulation.blocked() == {(AT_A, A)}


@pytest.mark.parametrize(
    "flood", [syns(2000, answer="accepts"), syns(2000, service=81), syns(50_000)]
)
def test_honest_load_buys_no_leniency_for_a_flood(flood):
    simulation = Simulation()
    simulation.run(2, *served(400))
    simulation.run(0.5, *flood)
    assert simulation.blocked() == {(AT_A, A)}


def test_nor_for_syns_that_no_real_client_would_send():
    simulation = Simulation()
    simulation.run(2, *served(400))
    simulation.run(0.6, Traffic(AT_A, A, V, TCP, requests=1200, is_raw=True))
    assert simulation.blocked() == {(AT_A, A)}


def test_a_rule_ends_when_its_tcp_service_returns():
    simulation, server = Simulation(), Server(AT_V, V)
    simulation.hosts += [server, Client(AT_A, A)]
    attempts = Traffic(AT_A, A, V, TCP, requests=2000)
    simulation.run(12, attempts)
    assert simulation.blocked() == {(AT_A, A)}
    server.is_up = True
    assert simulation.seconds_until_lifted(attempts) < 2


def test_a_flood_that_is_accepted_and_completes_nothing_keeps_its_rule():
    simulation, flood = Simulation(), Traffic(AT_A, A, V, TCP, requests=2000)
    simulation.hosts.append(Server(AT_V, V, is_up=True))
    simulation.run(1, flood)
    assert simulation.run(30, flood)[0] * 2000 <= 20


def test_a_rule_ends_when_its_udp_service_stops_refusing():
    simulation, server = Simulation(), Server(AT_V, V)
    simulation.hosts.append(server)
    metrics = Traffic(AT_A, A, V, UDP, plain=1000, size=100)
    simulation.run(1, metrics)
    assert simulation.run(25, metrics)[0] * 1000 <= 20
    server.is_up = server.is_silent = True
    assert simulation.seconds_until_lifted(metrics) < 4
    assert simulation.run(5, metrics) == pytest.approx([1])


def test_a_rule_that_was_lifted_wrongly_stays_longer_each_time():
    simulation, metrics = Simulation(), Traffic(AT_A, A, V, UDP, plain=1000, size=100)
    lasted = []
    for _ in range(3):
        while not simulation.rules():
            simulation.send(AT_V, unreachable(A, V, UDP))
            simulation.run(0.025, metrics)
        lasted.append(simulation.seconds_until_lifted(metrics))
    assert lasted == pytest.approx([2.5, 2.5, 7.5], abs=0.5)


def test_a_flood_that_behaves_whenever_it_is_limited_gains_little():
    simulation, server, client = Simulation(), Server(AT_V, V, is_up=True), Client(AT_A, A)
    flood, polite = (Traffic(AT_A, A, V, TCP, requests=rate) for rate in (2000, 10))
    seconds_flooding = 0
    for _ in range(800):
        is_limited = bool(simulation.guard.blocks.by_serial)
        simulation.hosts = [server, client] if is_limited else [server]
        simulation.run(0.1, polite if is_limited else flood)
        seconds_flooding += 0.1 * (not is_limited)
    assert seconds_flooding < 0.05 * 80


def test_a_rule_against_a_crowd_of_new_clients_ends_when_they_are_answered(caplog):
    simulation, numbers = Simulation(), itertools.count()
    simulation.hosts.append(server := Server(AT_V, V, is_silent=True))

    def ask_for(seconds):
        for _ in range(round(seconds * 40)):
            crowd = (f"10.200.{n >> 8}.{n & 255}" for n in itertools.islice(numbers, 4))
            macs = {"sender": mac_of(A)}
            simulation.run(0.025, *(Traffic(AT_A, c, V, UDP, plain=400, macs=macs) for c in crowd))

    ask_for(3)
    assert simulation.blocked() == {(AT_A, "any")}
    server.is_up, server.is_silent = True, False
    with caplog.at_level("INFO"):
        ask_for(1)
    assert "as it is answered" in caplog.text


def test_a_rate_limit_is_announced_and_lifted_like_any_block():
    told = []
    simulation = Simulation(listeners=Listeners(lambda *said: told.append(record_of(said[1]))))
    guard, video = simulation.guard, Traffic(AT_A, A, V, UDP, plain=1000, size=1000)
    block = guard.blocks.open_rate_limit(RateLimit(video.flow, 0, 4000), "", 1000, simulation.now)
    simulation.obey(guard.blocks.send(block, simulation.now))
    assert simulation.run(3, video) == pytest.approx([0.5], abs=0.1)
    simulation.obey(guard.operator.unblock(block.serial, None, simulation.now))
    assert simulation.run(1, video) == pytest.approx([1])
    assert [(each["action"], each["state"], each["victim"]) for each in told] == [
        ("meter", "active", V),
        ("meter", "expired", V),
    ]


def test_the_trickle_to_one_victim_is_shared_by_all_its_rules():
    simulation = Simulation()
    ports = [Port(switch, number) for switch in (1, 2) for number in (4, 5, 6, 7)]
    floods = [Traffic(p, f"10.0.{p.switch}.{p.number}", V, TCP, requests=1000) for p in ports]
    simulation.run(1.5, *floods)
    rates = [1000 * share for share in simulation.run(5, *floods)]
    assert min(rates) > 0
    assert sum(rates) <= 20


def test_a_rule_ends_when_its_sender_stops_but_not_the_second_time():
    simulation = Simulation()
    for stays in (False, True):
        simulation.run(1, *syns(2000))
        simulation.run(4)
        assert bool(simulation.rules()) == stays
    assert simulation.drops == [10, 20]


def test_a_switch_without_meters_still_gets_a_narrow_drop():
    simulation, flood = Simulation(), Traffic(AT_A, A, V, TCP, requests=2000)
    simulation.switches[1].has_meters = False
    simulation.run(1, flood)
    assert simulation.run(15, flood, ELSEWHERE) == pytest.approx([0, 1])


@pytest.mark.parametrize("kind", ["plain", "resets"])
def test_a_flood_beside_a_real_connection_is_stopped_and_the_connection_goes_on(kind):
    simulation, talk = Simulation(), connection(AT_A, A, AT_V, V, 80, rate=1000)
    simulation.run(1, *talk)
    flood = Traffic(AT_A, A, V, TCP, **{kind: 2000})
    drawn = [Traffic(AT_V, V, A, TCP, resets=2000, is_answer=True)] if kind == "plain" else []
    while not simulation.drops and simulation.now < 104:
        simulation.run(0.025, flood, *drawn, *talk)
    of_the_flood, *others = simulation.run(12, flood, *talk)
    assert of_the_flood < 0.01
    assert others == pytest.approx([1, 1])


def test_an_upload_whose_answers_take_another_path_is_left_alone():
    upload, _ = connection(AT_A, A, AT_V, V, 80, rate=900)
    assert Simulation().run(5, upload) == pytest.approx([1])


def test_so_are_short_connections():
    assert Simulation().run(3, served(600)[0]) == pytest.approx([1])


def test_and_their_outage_is_told_from_one_direction_too():
    simulation = Simulation()
    simulation.run(2, served(200)[0])
    assert simulation.run(3, syns(600)[0]) == pytest.approx([1])


def test_rising_sequence_numbers_do_not_excuse_segments_that_are_reset():
    simulation = Simulation()
    rising, _ = connection(AT_A, A, AT_V, V, 80, rate=2000)
    simulation.run(1, rising, Traffic(AT_V, V, A, TCP, resets=2000, is_answer=True))
    assert simulation.blocked() == {(AT_A, A)}


def test_a_long_round_trip_is_not_a_missing_answer():
    simulation = Simulation()
    simulation.run(0.3, Traffic(AT_A, A, V, TCP, requests=1000))
    simulation.run(2, *served(1000))
    assert not simulation.drops


def test_hosts_that_ping_at_an_everyday_rate_are_no_flood_however_many():
    simulation, traffic = Simulation(), []
    for number in range(200):
        port, host = Port(1, 4 + number % 5), f"10.1.0.{number + 1}"
        simulation.send(port, arp(host))
        traffic += [
            Traffic(port, host, V, ICMP, requests=10),
            Traffic(AT_V, V, host, ICMP, plain=10),
        ]
        simulation.run(0.025, *traffic[-2:])
    simulation.run(2, *traffic)
    assert not simulation.drops


@pytest.mark.parametrize(("client_port", "is_stopped"), [(5000, False), (None, True)])
def test_a_broadcast_stream_is_told_from_a_flood_by_its_ports(client_port, is_stopped):
    simulation = Simulation()
    options = {"size": 200, "client_port": client_port, "macs": EVERYONE}
    simulation.run(2, Traffic(AT_A, A, "10.0.0.255", UDP, plain=500, **options))
    assert bool(simulation.drops) == is_stopped


def test_a_flood_that_a_router_passes_on_is_stopped_only_where_it_enters():
    simulation, legs = Simulation(), (Port(1, 4), Port(1, 5))
    for leg, address in zip(legs, ("10.0.0.4", "10.0.0.5"), strict=True):
        simulation.send(leg, arp(address))
    inside = Traffic(AT_A, A, V, TCP, requests=3000, macs={"receiver": mac_of("10.0.0.4")})
    passed_on = Traffic(
        legs[1], A, V, TCP, requests=3000, macs={"sender": mac_of("10.0.0.5"), "ttl": 63}
    )
    for _ in range(40):
        simulation.run(0.025, inside, *([] if (AT_A, A) in simulation.blocked() else [passed_on]))
    assert simulation.blocked() == {(AT_A, A)}
    assert len(simulation.drops) == 1


def through_router(simulation, **rates):
    """From A to V, and for each `back_` rate the other way. Each enters at two ports."""
    legs = {"10.0.0.4": Port(1, 4), "10.0.0.5": Port(1, 5)}
    for address, leg in legs.items():
        simulation.send(leg, arp(address))
    back = {key[5:]: rates.pop(key) for key in [*rates] if key.startswith("back_")}
    traffic = []
    for port, ends, near, far, own in (
        (AT_A, (A, V), *legs, rates),
        (AT_V, (V, A), *reversed(legs), back | {"is_answer": True}),
    ):
        routed = {"sender": mac_of(far), "ttl": 63}
        traffic.append(Traffic(port, *ends, TCP, macs={"receiver": mac_of(near)}, **own))
        traffic.append(Traffic(legs[far], *ends, TCP, macs=routed, **own))
    return traffic


@pytest.mark.parametrize(
    "rates", [{"plain": 700, "back_resets": 700}, {"resets": 170, "back_plain": 1}]
)
def test_acks_and_resets_outside_any_connection_are_stopped_before_a_router(rates):
    simulation = Simulation()
    simulation.packet_ins_per_tick = 4
    traffic = through_router(simulation, **rates)
    while not simulation.drops and simulation.now < 105:
        simulation.run(0.025, *traffic)
    assert simulation.blocked() == {(AT_A, A)}


def test_a_client_that_resets_its_connections_past_a_router_is_left_alone():
    simulation, each = Simulation(), 600
    rates = {"requests": each, "plain": 2 * each, "resets": each}
    simulation.run(
        3,
        *through_router(
            simulation, **rates, back_accepts=each, back_plain=2 * each, back_closes=each
        ),
    )
    assert not simulation.drops


def test_an_arp_flood_for_one_busy_address_is_no_routers_search():
    simulation = Simulation(rate_model(500))
    simulation.run(1, Repeated(AT_N, arp(N, sought=V), 2000), Traffic(AT_A, A, V, UDP, plain=10))
    assert simulation.blocked() == {(AT_N, N)}


def test_a_server_is_not_blamed_for_syns_that_are_counted_late_but_a_flood_is():
    simulation, (at_a, at_v, _) = Simulation(), HOMES.values()
    accepts = Traffic(at_v, V, A, TCP, accepts=200, is_answer=True)
    simulation.run(2, Traffic(at_a, A, V, TCP, requests=200, resets=200), accepts)
    resets = Traffic(at_a, A, V, TCP, resets=200)
    simulation.run(1.2, resets, accepts)
    assert not simulation.drops
    simulation.run(3, resets, accepts)
    assert simulation.blocked() == {(at_v, V)}


def test_a_health_check_is_not_blamed_for_resets_whose_answers_are_counted_late():
    simulation = Simulation()
    checks, accepts = syns(150, answer="accepts")
    simulation.run(1, checks, accepts)
    simulation.run(2, checks)
    assert not simulation.drops
