"""Short, metered samples of flagged flows, and the signature that they show."""

from collections import Counter as Tally
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from sdn_guard.core.commands import Command, SampleFlow
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import TCP, UDP, Counter, Flow, Signature, Special

# Packets, of each Counter (lab): how many are kept; and the fewest that can show a port.
SAMPLE_SIZE, ENOUGH = 48, 8
# Packets (lab): among a few, two innocent ones hide the flood's port. So wait for this many.
ENOUGH_TO_SHOW_NO_PORT = 24
# Packets, and their share (lab): when both escape a flow's rules, it holds a second vector.
PACKETS_OF_A_SECOND_VECTOR, SHARE_OF_A_SECOND_VECTOR = 12, 0.25
# Share of the samples (lab): a port that this many have is the flood's.
AGREEMENT = 0.85
# Seconds (lab): how long a sample is believed; and how long a flagged flow is sampled.
FRESH_SECONDS, WATCH_SECONDS = 1.0, 2.0
# Seconds (lab): the longest that a block waits for samples.
LONGEST_WAIT_SECONDS = 0.4
# Flows (lab): the most that are sampled at once.
MAX_SAMPLED_FLOWS = 1024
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
    """Turns packet-ins on and off for each flow, and keeps the ports and flags that they show."""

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
            if signature.counter is Counter.CLOSE:  # no rule is for FINs alone
                signature = signature._replace(counter=Counter.PLAIN)
            sample.packets[signature.counter].append((now, signature))

    def is_worth_waiting_for(self, flow: Flow, counter: Counter, now: float) -> bool:
        sample = self._samples.get(flow)
        is_young = sample is not None and now - sample.began < LONGEST_WAIT_SECONDS
        has_ports = flow.direction.protocol in _HAVE_PORTS
        if not (has_ports and is_young):
            return False
        shows_a_port = self.signature(flow, counter, [], now) != Signature(counter)
        return not shows_a_port and len(self._fresh(flow, counter, now)) < ENOUGH_TO_SHOW_NO_PORT

    def signature(
        self, flow: Flow, counter: Counter, dropped: list[Signature], now: float
    ) -> Signature:
        """What the flood looks like. One that is `dropped` already stands, unless much escapes."""
        sampled = self._fresh(flow, counter, now)
        dropped = [each for each in dropped if each.counter in (Counter.PLAIN, counter)]
        packets = [packet for packet in sampled if not any(d.covers(packet) for d in dropped)]
        second_vector = max(SHARE_OF_A_SECOND_VECTOR * len(sampled), PACKETS_OF_A_SECOND_VECTOR)
        if dropped and len(packets) < second_vector:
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
        return sum(map(signature.covers, self._fresh(flow, signature.counter, now))) >= ENOUGH

    def expire(self, now: float) -> list[Command]:
        commands: list[Command] = []
        for flow, sample in list(self._samples.items()):
            if now >= sample.wanted_until:
                del self._samples[flow]
                if not flow.is_aggregate:
                    commands.append(SampleFlow(flow, sample.handle, is_on=False))
        return commands

    def _fresh(self, flow: Flow, counter: Counter, now: float) -> list[Signature]:
        packets = self._samples[flow].packets.get(counter, ()) if flow in self._samples else ()
        return [packet for time, packet in packets if now - time < FRESH_SECONDS]


def _agreed(votes: Sequence[int | None]) -> int | None:
    value, count = Tally(votes).most_common(1)[0]
    return value if count >= AGREEMENT * len(votes) else None
