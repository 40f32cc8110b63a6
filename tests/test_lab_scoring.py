"""The lab's scorer, on runs that are made up packet by packet."""

from ipaddress import ip_address

import numpy as np
import pytest
from dpkt import ethernet, ip, udp

from sdn_guard.lab.capture import Packets
from sdn_guard.lab.controller import logged_blocks
from sdn_guard.lab.events import Outage
from sdn_guard.lab.floods import score_attacks
from sdn_guard.lab.generators import Sent
from sdn_guard.lab.harm import measure_harm
from sdn_guard.lab.innocence import innocents_blocked
from sdn_guard.lab.runner import Run
from sdn_guard.lab.scenario import Scenario
from traffic_gen.services import COLLECTOR
from traffic_gen.stream import ATTACK_TTL, Outcome

SECONDS = 10


def paced(rate, *spans):
    return np.concatenate([np.arange(a, b, 1 / rate) for a, b in spans or [(0, SECONDS)]])


def datagrams(host, times, ttl=ATTACK_TTL, port=9):
    ends = {"src": ip_address(f"10.0.0.{host}").packed, "dst": ip_address("10.0.0.1").packed}
    packet = ip.IP(**ends, p=17, ttl=ttl, data=udp.UDP(dport=port))
    frame = bytes(ethernet.Ethernet(src=bytes([0] * 5 + [host]), data=packet)).ljust(68, b"\0")
    return Packets(times, np.tile(np.frombuffer(frame, np.uint8), (len(times), 1)))


def made_up(traffic, answers=(), arrivals=(), **keys):
    """`answers` holds each stream's times of success, and `arrivals` what reached h1."""
    scenario = Scenario.model_validate({"seconds": SECONDS, "traffic": traffic, **keys})
    sent = []
    for number, each in enumerate(scenario.plan(0)):
        stream = each.stream
        work = {"": [(time, 1) for time in answers[number]]} if answers else {}
        span = stream.start, stream.start + stream.seconds
        outcome = Outcome(*span, sent=round(stream.rate * stream.seconds), work=work)
        sent.append(Sent(each.host, stream, outcome, each.entry))
    outages = [Outage(e, a, b, b) for e in scenario.events for a, b in e.spans(SECONDS)]
    macs = {f"h{n}": f"00:00:00:00:00:0{n}" for n in range(1, 5)}
    delivered = {"h1": Packets.joined(arrivals)} if arrivals else {}
    return Run(scenario, 0, 0, sent, [], delivered, macs, "", 0, [], [], outages)


def flood(host="h4", rate=1000, **keys):
    return {"kind": "udp", "from": host, "rate": rate, **keys}


@pytest.mark.parametrize(
    ("later", "time_to_block"),
    [
        ([], 0.3),
        (paced(10, (0.35, 10)), 0.3),
        (paced(20, (0.35, 10)), 0.3),
        (paced(25, (0.35, 10)), None),
        (paced(1000, (0.3, 10)), None),
        (paced(1000, (5, 5.1)), 5.1),
    ],
)
def test_a_flood_is_stopped_once_only_a_trickle_arrives_for_good(later, time_to_block):
    times = np.concatenate([paced(1000, (0, 0.3)), later])
    (attack,) = score_attacks(made_up([flood()], arrivals=[datagrams(4, times)]))
    assert attack.time_to_block == pytest.approx(time_to_block, abs=0.01)
    assert attack.share_stopped == pytest.approx(1 - len(times) / 10_000, abs=1e-4)
    assert (attack.share_let_through_after["1"] == 0) == (time_to_block == 0.3)


def test_attackers_share_one_victims_trickle():
    arrivals = [datagrams(host, paced(15) + host / 100) for host in (3, 4)]
    attacks = score_attacks(made_up([flood("h3-h4")], arrivals=arrivals))
    assert [attack.time_to_block for attack in attacks] == [None, None]


def test_an_attack_as_thin_as_a_trickle_is_not_stopped_by_doing_nothing():
    (attack,) = score_attacks(made_up([flood(rate=15)], arrivals=[datagrams(4, paced(15))]))
    assert attack.time_to_block is None


def outage(program):
    return {
        "services": [{"program": program, "host": "h1"}],
        "events": [{"kind": "stop", "host": "h1", "program": program, "start": 1, "seconds": 2}],
    }


@pytest.mark.parametrize(
    ("kind", "program", "late_by", "harmed"),
    [
        ("http", "nginx", 2, []),
        ("http", "nginx", 2.5, ["h2"]),
        ("dns", "dnsmasq", 4, []),
        ("dns", "dnsmasq", 4.5, ["h2"]),
    ],
)
def test_the_seconds_after_a_services_return_are_left_aside(kind, program, late_by, harmed):
    traffic = [{"kind": kind, "from": "h2", "port": program}]
    runs = [
        made_up(traffic, [paced(100, (0, 1), (back, SECONDS))], **outage(program))
        for back in (3 + late_by, 3)
    ]
    assert measure_harm(*runs).harmed_hosts == harmed


@pytest.mark.parametrize(("expendable", "harmed"), [(False, ["h2"]), (True, [])])
def test_other_traffic_has_no_such_grace(expendable, harmed):
    traffic = [{"kind": "http", "from": "h2", "expendable": expendable}]
    runs = [
        made_up(traffic, [answers], **outage("nginx"))
        for answers in (paced(100, (0, 3), (4, SECONDS)), paced(100))
    ]
    assert measure_harm(*runs).harmed_hosts == harmed


def test_datagrams_are_of_use_only_while_the_service_listens():
    traffic = [{"kind": "video", "from": "h2", "port": "collector"}]
    runs = [
        made_up(traffic, arrivals=[datagrams(2, times, 64, COLLECTOR)], **outage("collector"))
        for times in (paced(100, (0, 1), (7, SECONDS)), paced(100))
    ]
    (stream,) = measure_harm(*runs).streams
    assert (stream.done, stream.done_undefended) == (400, 400)


@pytest.mark.parametrize(
    ("rates", "harmed"), [((8, 12), []), ((1, 19), ["h2"]), ((9, 9), ["h2", "h3"])]
)
def test_competing_clients_are_judged_together_but_none_may_starve(rates, harmed):
    traffic = [{"kind": "http", "from": "h2-h3", "competing": True}]
    runs = [made_up(traffic, [paced(rate) for rate in each]) for each in (rates, (10, 10))]
    assert measure_harm(*runs).harmed_hosts == harmed


def test_an_attackers_honest_stream_is_scored_but_makes_it_no_innocent():
    traffic = [{"kind": "rpc", "from": "h4"}, flood()]
    harm = measure_harm(*(made_up(traffic, [answers, []]) for answers in ([], paced(100))))
    assert harm.harmed_hosts == []
    assert [stream.sender for stream in harm.losses] == ["h4"]


@pytest.mark.parametrize(("back_at", "blocked"), [(4.1, []), (6, ["h2"])])
def test_a_link_that_fails_blocks_nobody_even_with_no_run_to_compare(back_at, blocked):
    failure = {"kind": "link-down", "link": ["s1", "h1"], "start": 2, "seconds": 2}
    arrivals = [datagrams(2, paced(50, (0, 2), (back_at, SECONDS)), ttl=64)]
    run = made_up([{"kind": "voice", "from": "h2", "rate": 50}], (), arrivals, events=[failure])
    assert innocents_blocked(run) == blocked


def test_a_logged_block_may_name_untracked_sources():
    (block,) = logged_blocks("BLOCKED untracked sources at switch 2 port 7: a SYN flood")
    assert (block.address, block.port) == ("untracked sources", (2, 7))
