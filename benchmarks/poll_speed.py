"""Reply bytes to verdicts, against the framework's parser reading the same bytes."""

import random
import time
from collections.abc import Iterator, Sequence
from statistics import median

import dpkt

from benchmarks import replies
from benchmarks.results import Result
from sdn_guard.commands import CountFlow, Drop, ReadCounters
from sdn_guard.detectors.model_file import load_model
from sdn_guard.guard import Guard
from sdn_guard.identities import ICMP, TCP, UDP, Port
from sdn_guard.openflow.connection import Connection, Counters
from sdn_guard.openflow.framework import PROTOCOL, TITLE, ofp, parser
from sdn_guard.openflow.pipeline import COUNTER_BITS, Kind, cookie
from sdn_guard.settings import SHIPPED_MODEL, Settings

FLOWS, PORTS, POLLS = 100_000, 100, 5
FLOODS = 20


def run() -> Iterator[Result]:
    for name, protocols in (("UDP", [UDP]), ("TCP, UDP and ICMP", [TCP, TCP, UDP, UDP, ICMP])):
        ours, theirs, entries = _measure(protocols)
        yield Result(
            f"Poll of {FLOWS:,} {name} flows ({entries:,} entries)",
            f"{ours * 1000:.0f} ms to verdicts, {FLOWS / ours:,.0f} flows/s; the parser of {TITLE} "
            f"takes {theirs:.1f} s: {theirs / ours:.0f} times as long",
            "at least 20 times",
            theirs >= 20 * ours,
        )


def _frame(source: int, destination: int, protocol: int) -> bytes:
    ends = {"src": source.to_bytes(4, "big"), "dst": destination.to_bytes(4, "big")}
    segment = dpkt.tcp.TCP(flags=dpkt.tcp.TH_ACK) if protocol == TCP else bytes(8)
    macs = {side: b"\2\0" + address for side, address in ends.items()}
    return bytes(dpkt.ethernet.Ethernet(**macs, data=dpkt.ip.IP(**ends, p=protocol, data=segment)))


def _guard_with_flows(
    protocols: Sequence[int], draw: random.Random
) -> tuple[Guard, list[CountFlow]]:
    guard = Guard(Settings(), load_model(SHIPPED_MODEL))
    guard.switch_connected(1, range(1, PORTS + 1), now=0)
    for tick in range(10):
        guard.tick(tick / 10)
    flows: list[CountFlow] = []
    while len(flows) < FLOWS:
        ends, protocol = draw.sample(range(1, 5000), 2), draw.choice(protocols)
        # The first few go unanswered, and will be the floods.
        directions = (
            [(ends, ICMP)] if len(flows) < FLOODS else [(ends, protocol), (ends[::-1], protocol)]
        )
        for (source, destination), kind in directions:
            # New flows get entries of their own only at an ordinary pace.
            port, now = Port(1, source % PORTS + 1), 1 + len(flows) / (20 * PORTS)
            commands = guard.packet_in(port, _frame(source, destination, kind), True, now)
            flows += [command for command in commands if isinstance(command, CountFlow)]
    return guard, flows


def _measure(protocols: Sequence[int]) -> tuple[float, float, int]:
    draw = random.Random(0)
    guard, flows = _guard_with_flows(protocols, draw)
    entries = [
        (
            cookie(Kind.COUNT, each.ticket << COUNTER_BITS | counter),
            (draw.randint(5, 40) if counter == 0 else 0) if n >= FLOODS else 5000 * counter,
            tail,
        )
        for n, each in enumerate(flows)
        for counter, tail in enumerate(replies.entry_tails(each.flow.direction.protocol, 4))
    ]
    draw.shuffle(entries)  # a switch dumps its table in no useful order
    datapath = replies.recording_datapath()
    connection, times, blocks = Connection(datapath), [], 0
    for poll in range(1, POLLS + 1):
        connection.queue(ReadCounters(1, with_flows=True))
        connection.flush()
        xid = int.from_bytes(datapath.sent[-1][4:8], "big")
        flow_parts = replies.multipart(
            ofp.OFPMP_FLOW,
            xid,
            (
                replies.flow_entry(c, rate * poll, rate * poll * 400, poll, t)
                for c, rate, t in entries
            ),
        )
        ports = (
            replies.port_entry(n, 10**6 * poll, 10**8 * poll, poll) for n in range(1, PORTS + 1)
        )
        parts = flow_parts + replies.multipart(ofp.OFPMP_PORT_STATS, xid, ports)

        began = time.perf_counter()
        for part in parts:
            counters = connection.receive(ofp.OFPT_MULTIPART_REPLY, xid, part)
        assert isinstance(counters, Counters)
        commands = guard.counters_read(1, counters.ports, counters.flows, now=100.0 + poll)
        blocks += sum(isinstance(command, Drop) for command in commands)
        times.append(time.perf_counter() - began)
    assert blocks == FLOODS, blocks

    began = time.perf_counter()
    for part in flow_parts:
        parser.msg_parser(PROTOCOL, 4, ofp.OFPT_MULTIPART_REPLY, len(part), xid, part)
    return median(times), time.perf_counter() - began, len(entries)
