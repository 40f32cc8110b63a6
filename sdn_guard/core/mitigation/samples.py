"""Short, metered samples of flagged flows and of their answers."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from sdn_guard.core.commands import Command, SampleFlow
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import Counter, Flow, Packet, Source

# Packets, of each Counter (lab): how many are kept.
SAMPLE_SIZE = 48
# Seconds (lab): how long a sample is believed; and how long a flagged flow is sampled.
FRESH_SECONDS, WATCH_SECONDS = 1.0, 2.0
# Flows (lab): the most that are sampled at once.
MAX_SAMPLED_FLOWS = 2048


class _Seen(NamedTuple):
    time: float
    packet: Packet


def _ring() -> deque[_Seen]:
    return deque(maxlen=SAMPLE_SIZE)


@dataclass
class _Sample:
    handle: int
    began: float
    wanted_until: float
    is_of_answers: bool  # it is sampled only for what it says of its reverse flow
    packets: dict[Counter, deque[_Seen]] = field(default_factory=lambda: defaultdict(_ring))


class Samples:
    """Turns packet-ins on and off for each flow, and keeps the latest of them."""

    def __init__(self, table: FlowTable) -> None:
        self._table = table
        self._samples: dict[Flow, _Sample] = {}
        self._by_source: dict[tuple[Source, int, Counter], deque[_Seen]] = defaultdict(_ring)
        self._least_travelled: dict[tuple[bytes, int], _Seen] = {}  # by destination and protocol

    def __len__(self) -> int:
        return len(self._samples)

    def __contains__(self, flow: Flow) -> bool:
        return flow in self._samples

    def watch(
        self, row: int, now: float, seconds: float = WATCH_SECONDS, is_of_answers: bool = False
    ) -> list[Command]:
        flow, handle = self._table.flows.key(row), int(self._table.handle[row])
        sample = self._samples.get(flow)
        if sample and sample.handle == handle and (is_of_answers or not sample.is_of_answers):
            sample.wanted_until = max(sample.wanted_until, now + seconds)
        elif sample or len(self) < MAX_SAMPLED_FLOWS:
            self._samples[flow] = _Sample(handle, now, now + seconds, is_of_answers)
            # A flood's SYN-ACKs and resets would crowd out the answers to real connections.
            command = SampleFlow(flow, handle, is_on=True, is_plain_only=is_of_answers)
            return [] if flow.is_aggregate else [command]
        return []

    def add(self, flow: Flow, packet: Packet, now: float) -> None:
        """`flow` is the packet's own, or the aggregate that counts it."""
        sample = self._samples.get(flow)
        if not sample or sample.is_of_answers:
            return
        if packet.signature.counter is Counter.CLOSE:  # no rule is for FINs alone
            packet = packet._replace(signature=packet.signature._replace(counter=Counter.PLAIN))
        seen, counter = _Seen(now, packet), packet.signature.counter
        _, destination, protocol = packet.flow.direction
        sample.packets[counter].append(seen)
        self._by_source[flow.source, protocol, counter].append(seen)
        earlier = self.least_travelled(destination, protocol, now - FRESH_SECONDS)
        if not earlier or packet.ttl >= earlier.ttl:
            self._least_travelled[destination, protocol] = seen

    def age(self, flow: Flow, now: float) -> float:
        """For how long it has been sampled. If it cannot be, there is no point in waiting."""
        return now - self._samples[flow].began if flow in self._samples else float("inf")

    def of_flow(self, flow: Flow, counter: Counter, now: float) -> list[Packet]:
        sample = self._samples.get(flow)
        return _fresh(sample.packets.get(counter), now) if sample else []

    def of_source(self, flow: Flow, counter: Counter, now: float) -> list[Packet]:
        """Those of all its source's sampled flows of the same protocol."""
        return _fresh(self._by_source.get((flow.source, flow.direction.protocol, counter)), now)

    def least_travelled(self, destination: bytes, protocol: int, since: float) -> Packet | None:
        """Of the samples for this destination at any port, the one with the highest TTL."""
        seen = self._least_travelled.get((destination, protocol))
        return seen.packet if seen and seen.time > since else None

    def expire(self, now: float) -> list[Command]:
        commands: list[Command] = []
        for flow, sample in list(self._samples.items()):
            if now >= sample.wanted_until:
                del self._samples[flow]
                if not flow.is_aggregate:
                    commands.append(SampleFlow(flow, sample.handle, is_on=False))
        oldest = now - FRESH_SECONDS
        for key in [key for key, ring in self._by_source.items() if ring[-1].time < oldest]:
            del self._by_source[key]
        self._least_travelled = {k: s for k, s in self._least_travelled.items() if s.time > oldest}
        return commands


def _fresh(ring: deque[_Seen] | None, now: float) -> list[Packet]:
    return [packet for time, packet in ring or () if now - time < FRESH_SECONDS]
