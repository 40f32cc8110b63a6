"""Short, rate-limited samples of suspect flows, and the signature that they show."""

from collections import Counter as Tally
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from sdn_guard.core.commands import Command, SampleFlow
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import TCP, UDP, Counter, Flow, Signature, Special

SAMPLE_SIZE, ENOUGH = 48, 8  # per kind of packet
SHARE_OF_A_SECOND_VECTOR = 0.25
FRESH_SECONDS = 1.0
AGREEMENT = 0.85
MAX_SAMPLED_FLOWS = 1024
WATCH_SECONDS = 2.0
LONGEST_WAIT_SECONDS = 0.4
_HAVE_PORTS = (TCP, UDP, Special.ODD_TCP)


@dataclass
class _Sample:
    handle: int
    began: float
    wanted_until: float
    packets: dict[Counter, deque[tuple[float, Signature]]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=SAMPLE_SIZE))
    )


class Samples:
    def __init__(self, table: FlowTable) -> None:
        self._table = table
        self._samples: dict[Flow, _Sample] = {}

    def __len__(self) -> int:
        return len(self._samples)

    def watch(self, row: int, now: float, seconds: float = WATCH_SECONDS) -> list[Command]:
        flow, handle = self._table.flows.key(row), int(self._table.handle[row])
        sample = self._samples.get(flow)
        if sample and sample.handle == handle:
            sample.wanted_until = max(sample.wanted_until, now + seconds)
        elif len(self) < MAX_SAMPLED_FLOWS:
            self._samples[flow] = _Sample(handle, now, now + seconds)
            return [] if flow.is_aggregate else [SampleFlow(flow, handle, is_on=True)]
        return []

    def add(self, flow: Flow, signature: Signature, now: float) -> None:
        if sample := self._samples.get(flow):
            sample.packets[signature.counter].append((now, signature))

    def is_worth_waiting_for(self, flow: Flow, counter: Counter, now: float) -> bool:
        sample = self._samples.get(flow)
        is_young = sample is not None and now - sample.began < LONGEST_WAIT_SECONDS
        has_ports = flow.direction.protocol in _HAVE_PORTS
        if not (has_ports and is_young):
            return False
        # Among a few packets, two innocent ones hide the flood's port. So look longer for one.
        shows_a_port = self.signature(flow, counter, [], now) != Signature(counter)
        return not shows_a_port and len(self._guilty(flow, counter, now)) < 3 * ENOUGH

    def signature(
        self, flow: Flow, counter: Counter, dropped: list[Signature], now: float
    ) -> Signature:
        """What the flood looks like. One that is `dropped` already stands, unless much escapes."""
        sampled = self._guilty(flow, counter, now)
        dropped = [each for each in dropped if each.counter in (Counter.PLAIN, counter)]
        packets = [packet for packet in sampled if not any(d.covers(packet) for d in dropped)]
        if dropped and len(packets) < max(SHARE_OF_A_SECOND_VECTOR * len(sampled), 1.5 * ENOUGH):
            return max(dropped, key=lambda each: sum(map(each.covers, sampled)))
        if len(packets) < ENOUGH:
            return Signature(counter)
        # A real connection repeats its ports, and a flood mostly does not. So where there are
        # enough pairs of ports, each pair has one vote, however busy it is.
        pairs = list(set(packets))
        voters = pairs if len(pairs) >= ENOUGH else packets
        return Signature(
            counter,
            _agreed([voter.source_port for voter in voters]),
            _agreed([voter.destination_port for voter in voters]),
        )

    def shows(self, flow: Flow, signature: Signature, now: float) -> bool:
        return sum(map(signature.covers, self._guilty(flow, signature.counter, now))) >= ENOUGH

    def expire(self, now: float) -> list[Command]:
        commands: list[Command] = []
        for flow, sample in list(self._samples.items()):
            if now >= sample.wanted_until:
                del self._samples[flow]
                if not flow.is_aggregate:
                    commands.append(SampleFlow(flow, sample.handle, is_on=False))
        return commands

    def _guilty(self, flow: Flow, counter: Counter, now: float) -> list[Signature]:
        packets = self._samples[flow].packets[counter] if flow in self._samples else ()
        return [packet for time, packet in packets if now - time < FRESH_SECONDS]


def _agreed(votes: Sequence[int | None]) -> int | None:
    value, count = Tally(votes).most_common(1)[0]
    return value if count >= AGREEMENT * len(votes) else None
