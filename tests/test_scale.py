"""Many flows, and many switches."""

import itertools
import random
from collections import Counter as Tally
from collections import defaultdict

import numpy as np
import pytest

from sdn_guard.core.commands import ReadCounters, RefreshCounters, Role, SendFrame
from sdn_guard.core.configuration import Configuration
from sdn_guard.core.flows.polling import SECONDS_PER_CACHED_FLOW, TICK_SECONDS, Poller
from sdn_guard.core.flows.rates import RateMeter
from sdn_guard.core.flows.readings import NO_PORTS, FlowReading, PortReading
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import ANY_V4, ICMP, UDP, Direction, Flow, Port
from sdn_guard.core.network.discovery import MOST_PROBES_PER_SECOND, Discovery
from sdn_guard.core.network.forwarding import Forwarding
from sdn_guard.core.network.hosts import Hosts
from sdn_guard.settings import Settings
from tests.simulation import HOMES, A, Simulation, V
from tests.traffic import Traffic


@pytest.mark.parametrize("seed", range(5))
def test_the_flow_table_agrees_with_a_dict(seed):
    draw, table, rows = random.Random(seed), FlowTable(limit=12), {}
    addresses = [ANY_V4, bytes(4), b"\4\0\0\0", bytes(16), b"\xff" * 16]
    ports = [Port(switch, number) for switch in (0, 2**64 - 1) for number in (1, 2**32 - 2)]
    for _ in range(1500):
        flow = Flow(draw.choice(ports), Direction(*draw.choices(addresses, k=2), UDP))
        assert table.flows.number(flow) == rows.get(flow, 0)
        if len(rows) == table.limit or (rows and draw.random() < 0.4):
            table.remove(rows.pop(draw.choice(list(rows))))
        elif flow not in rows:
            rows[flow] = table.add(flow, None, now=0)
        assert {table.flows.key(row): row for row in rows.values()} == rows
        assert len(table.sources) == len({each.source for each in rows})
        assert +table.aggregates_at == Tally(each.port for each in rows if each.is_aggregate)
        here = [row for each, row in rows.items() if each.port == flow.port]
        assert sorted(table.port_rows(flow.port)) == sorted(here)


@pytest.mark.parametrize("seed", range(5))
def test_switches_measure_the_same_together_and_apart(seed):
    def rates(is_together):
        draw, table, found = random.Random(seed), FlowTable(limit=50), {}
        meter, handles, totals = RateMeter(table), defaultdict(list), defaultdict(float)
        for n in range(30):
            port = Port((2**64 - 1, 7, 2**63)[n % 3], draw.randint(1, 4))
            row = table.add(Flow(port, Direction(bytes(4), bytes([n] * 4), UDP)), None, 0)
            handles[port.switch].append(table.handle[row])
        for poll in range(1, 9):
            readings = {}
            for switch in draw.sample(list(handles), draw.randint(1, 3)):
                totals[switch, "ports"] += np.array([draw.choice([0, 50, 900]) for _ in range(3)])
                totals[switch] += np.array(
                    [draw.randrange(99) for _ in range(10)]
                ) * draw.randrange(2)
                counts, clock = totals[switch].copy(), poll / 5
                flows = (
                    np.array(handles[switch]),
                    np.zeros(10, int),
                    counts,
                    counts,
                    np.full(10, clock),
                )
                ports = np.array([[n, 0, 0, 0, clock] for n in totals[switch, "ports"]])
                readings[switch] = FlowReading(*flows), PortReading(np.arange(1, 4), ports)
            for batch in [readings] if is_together else [dict([each]) for each in readings.items()]:
                measured = meter.measure(batch)
                owners = [measured.switches[place] for place in measured.switch_place]
                assert owners == table.switch[measured.rows].tolist()
                found |= {
                    (poll, r): x for r, x in zip(measured.rows, measured.packet_rate, strict=True)
                }
        return found

    assert rates(is_together=True) == rates(is_together=False) != {}


def test_a_switch_that_does_not_answer_holds_up_no_other():
    network = Simulation(switches=(1, 2, 3))
    network.mute_switches.add(3)
    network.run(0.4, Traffic(HOMES[A], A, V, ICMP, requests=5000))
    assert network.blocked() == {(HOMES[A], A)}


def polls(switches, seconds, cached=0, suspect=None):
    """When each switch is refreshed and read, with every port busy."""
    counts = dict.fromkeys(range(switches), cached + 1)
    poller, times = Poller(Configuration(Settings()), counts, counts), defaultdict(list)
    for switch in counts:
        poller.add(switch)
        poller.set_edge(switch, 1, is_edge=True)
    for tick in range(round(seconds / TICK_SECONDS)):
        now = 100 + tick * TICK_SECONDS
        poller.hurry(suspect, now)
        for command in poller.tick(now):
            times[command].append(now)
            if isinstance(command, ReadCounters):
                totals = np.array([[500 * now, 0, 0, 0, now]])
                poller.replied(command.switch, PortReading(np.array([1]), totals), now)
    return times


def test_in_a_large_network_all_are_read_each_second_and_a_suspect_at_once():
    times = polls(500, seconds=6, suspect=3)
    reads = [np.array(times[ReadCounters(switch, with_flows=True)]) for switch in range(500)]
    assert max(np.diff([*each, 106]).max() for each in reads) < 1
    assert np.diff(reads[3]).max() == pytest.approx(0.05)
    late = Tally(moment for each in reads for moment in each if moment > 104)
    assert late.total() < 2 * 800
    assert max(late.values()) < 100


def test_a_full_switch_is_never_read_in_the_middle_of_a_refresh():
    times = polls(1, seconds=3, cached=10_000, suspect=0)
    pairs = zip(times[RefreshCounters(0)], times[ReadCounters(0, with_flows=True)], strict=False)
    waits = [read - refreshed for refreshed, read in pairs]
    assert len(waits) > 15
    assert waits == pytest.approx([10_000 * SECONDS_PER_CACHED_FLOW] * len(waits), abs=TICK_SECONDS)


@pytest.mark.parametrize("has_new_flows", [False, True])
def test_a_full_switch_with_new_rules_rests_for_as_long_as_its_reply_took(has_new_flows):
    poller, asked = Poller(Configuration(Settings()), {0: 10_000}, {0: 10_000}), []
    poller.add(0)
    poller.set_edge(0, 1, is_edge=True)
    for tick in range(200):
        poller.hurry(0, now := 100 + tick * TICK_SECONDS)
        if has_new_flows:
            poller.flow_added(0, now)
        if asked and now == pytest.approx(asked[-1] + 0.2):
            poller.flows_replied(0, now)
        if not asked or now > asked[-1] + 0.19:
            poller.replied(0, NO_PORTS, now)
        asked += [now] * (ReadCounters(0, with_flows=True) in poller.tick(now))
    assert set(np.diff(asked).round(3)) == {0.4 if has_new_flows else 0.2}


def test_a_large_network_is_probed_more_slowly_and_its_links_stay_in_use():
    discovery, probes = Discovery(Configuration(Settings())), []
    far_end = {Port(switch, n): Port(3 - switch, n) for switch in (1, 2) for n in range(1000)}
    for port in far_end:
        discovery.port_up(port, 0)
    for now in np.arange(0, 12, TICK_SECONDS):
        for sent in discovery.tick(now):
            if isinstance(sent, SendFrame):
                discovery.hear(far_end[Port(sent.switch, *sent.ports)], sent.frame, now)
                probes.append(now)
    assert sum(now > 2 for now in probes) < 10 * 1.2 * MOST_PROBES_PER_SECOND
    assert list(discovery.links().values()) == [False] * 1000


def test_searches_in_a_large_network_are_few_and_a_suspects_is_not_crowded_out():
    config = Configuration(Settings())
    discovery = Discovery(config)
    hosts = Hosts(discovery, Forwarding(discovery), config)
    for switch, number in itertools.product(range(1, 501), range(1, 21)):
        discovery.port_up(Port(switch, number), 0, Role.EDGE)

    def frames(number, tag, now):
        commands = hosts.search(number.to_bytes(6), bytes([10, 0, 0, 1]), tag, now)
        return sum(len(command.ports) for command in commands)

    assert 0 < sum(frames(n, b"", now=n / 100) for n in range(500)) <= 60_000
    assert frames(999, None, now=5) == 10_000
