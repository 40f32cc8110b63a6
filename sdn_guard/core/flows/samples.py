"""Short, metered samples of flows: of flagged ones, of their answers, and for surveys."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from sdn_guard.core.commands import Command, SampleFlow
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import TCP, Counter, Flow, Packet, Port, Source

# Packets, of each Counter (lab): how many are kept; and the fewest that can show a pattern.
SAMPLE_SIZE, ENOUGH = 48, 8
# Seconds (lab): how long a sample is believed; and how long a flagged flow is sampled.
FRESH_SECONDS, WATCH_SECONDS = 1.0, 2.0
# Flows (lab): the most that are sampled at once.
MAX_SAMPLED_FLOWS = 2048


_ALL_COUNTERS = frozenset(Counter)


class Purpose(Enum):
    """Why a flow is sampled, with the kinds of TCP packet that this needs.

    A flow's kinds of packet share one meter, where those not needed would crowd out the others.
    """

    SUSPICION = _ALL_COUNTERS
    ANSWERS = frozenset({Counter.PLAIN})  # for what it says of its reverse flow
    SURVEY = frozenset({Counter.REQUEST})
    REQUESTS = frozenset({Counter.PLAIN, Counter.RESET, Counter.CLOSE})  # for their HTTP heads


class _Seen(NamedTuple):
    time: float
    packet: Packet


def _ring() -> deque[_Seen]:
    return deque(maxlen=SAMPLE_SIZE)


@dataclass
class _Sample:
    handle: int
    wanted_until: float = -math.inf
    suspected_at: float = math.inf
    purposes: set[Purpose] = field(default_factory=set)
    packets: dict[Counter, deque[_Seen]] = field(default_factory=lambda: defaultdict(_ring))


class Samples:
    """Turns packet-ins on and off for each flow, and keeps the latest of them."""

    def __init__(self, table: FlowTable) -> None:
        self._table = table
        self._samples: dict[Flow, _Sample] = {}
        self._by_source: dict[tuple[Source, int, Counter], deque[_Seen]] = defaultdict(_ring)
        # By destination and protocol, and then by port, the next hop's MAC address and TTL.
        self._hops: dict[tuple[bytes, int], dict[tuple[Port, bytes, int], _Seen]] = {}
        self._grown: set[Flow] = set()

    def __len__(self) -> int:
        return len(self._samples)

    def is_watched(self, flow: Flow) -> bool:
        """Whether it is sampled for more than a survey."""
        sample = self._samples.get(flow)
        return sample is not None and bool(sample.purposes & {Purpose.SUSPICION, Purpose.ANSWERS})

    def watch(
        self, row: int, purpose: Purpose, now: float, seconds: float = WATCH_SECONDS
    ) -> list[Command]:
        flow, handle = self._table.flows.key(row), int(self._table.handle[row])
        sample = self._samples.get(flow)
        if not sample and len(self) >= MAX_SAMPLED_FLOWS:
            return []
        if not sample or sample.handle != handle:
            sample = self._samples[flow] = _Sample(handle)
        sample.wanted_until = max(sample.wanted_until, now + seconds)
        if purpose in sample.purposes:
            return []
        earlier = _counters(flow, sample)
        sample.purposes.add(purpose)
        if purpose is Purpose.SUSPICION:
            sample.suspected_at = now
        added = _counters(flow, sample) - earlier
        return [SampleFlow(flow, handle, True, added)] if added else []

    def add(self, flow: Flow, packet: Packet, now: float) -> None:
        """`flow` is the packet's own, or the aggregate that counts it."""
        sample = self._samples.get(flow)
        if not (sample and sample.purposes & {Purpose.SUSPICION, Purpose.SURVEY}):
            return
        if packet.signature.counter is Counter.CLOSE:  # no rule is for FINs alone
            packet = packet._replace(signature=packet.signature._replace(counter=Counter.PLAIN))
        seen, counter = _Seen(now, packet), packet.signature.counter
        _, destination, protocol = packet.flow.direction
        sample.packets[counter].append(seen)
        self._grown.add(flow)
        if Purpose.SUSPICION not in sample.purposes:
            return
        self._by_source[flow.source, protocol, counter].append(seen)
        hop = flow.port, packet.receiver_mac, packet.ttl
        self._hops.setdefault((destination, protocol), {})[hop] = seen

    def take_grown(self) -> set[Flow]:
        """The flows that have gained samples since this was last asked."""
        grown, self._grown = self._grown, set()
        return grown

    def age(self, flow: Flow, now: float) -> float:
        """For how long it has been suspected. If it cannot be sampled, waiting is pointless."""
        sample = self._samples.get(flow)
        is_suspected = sample is not None and Purpose.SUSPICION in sample.purposes
        return now - sample.suspected_at if sample and is_suspected else math.inf

    def of_flow(self, flow: Flow, counter: Counter, now: float) -> list[Packet]:
        sample = self._samples.get(flow)
        return _fresh(sample.packets.get(counter), now) if sample else []

    def of_source(self, flow: Flow, counter: Counter, now: float) -> list[Packet]:
        """Those of all its source's sampled flows of the same protocol."""
        return _fresh(self._by_source.get((flow.source, flow.direction.protocol, counter)), now)

    def bound_for(self, destination: bytes, protocol: int, now: float) -> list[Packet]:
        """Suspect packets for this destination: the latest for each port, next hop and TTL."""
        return _fresh(self._hops.get((destination, protocol), {}).values(), now)

    def expire(self, now: float) -> list[Command]:
        commands: list[Command] = []
        for flow, sample in list(self._samples.items()):
            if now >= sample.wanted_until:
                del self._samples[flow]
                if counters := _counters(flow, sample):
                    commands.append(SampleFlow(flow, sample.handle, False, counters))
        oldest = now - FRESH_SECONDS
        for key in [key for key, ring in self._by_source.items() if ring[-1].time < oldest]:
            del self._by_source[key]
        self._hops = {
            target: fresh
            for target, hops in self._hops.items()
            if (fresh := {hop: seen for hop, seen in hops.items() if seen.time > oldest})
        }
        return commands


def _counters(flow: Flow, sample: _Sample) -> frozenset[Counter]:
    """Those whose entries we have turned on. An aggregate's always are."""
    if flow.is_aggregate or not sample.purposes:
        return frozenset()
    if flow.direction.protocol != TCP:
        return _ALL_COUNTERS
    return frozenset[Counter]().union(*(purpose.value for purpose in sample.purposes))


def _fresh(ring: Iterable[_Seen] | None, now: float) -> list[Packet]:
    return [packet for time, packet in ring or () if now - time < FRESH_SECONDS]
