"""What the detector concludes from a window."""

from dataclasses import dataclass, field

from sdn_guard.core.classifier import Condition
from sdn_guard.core.identities import Counter, Flow, address_text, packet_name


@dataclass(frozen=True)
class Alert:
    """A flow that is flooding, and why the model says so."""

    flow: Flow
    counter: Counter  # the packets that make the flood; PLAIN if it is not one special kind
    packet_rate: float
    conditions: list[Condition]
    is_proven_alone: bool  # by this flow's own evidence, and not only by its source's
    is_refused: bool = False  # its receiver's ICMP errors are the chief reason
    kind: str | None = None  # with the most evidence against its source, if the model has kinds

    def __str__(self) -> str:
        direction = self.flow.direction
        text = (
            f"{self.flow.source}: {packet_name(direction.protocol, self.counter)} flood on "
            f"{address_text(direction.destination)} at {self.packet_rate:,.0f} packets/s, "
            f"because {' and '.join(map(str, self.conditions))}"
        )
        return f"{text}, which looks like {self.kind}" if self.kind else text


@dataclass(frozen=True)
class Verdict:
    """The flows that the model has flagged, and those of them that have enough evidence."""

    flagged: list[int] = field(default_factory=list)  # rows
    alerts: list[Alert] = field(default_factory=list)
    watch: set[int] = field(default_factory=set)  # switches to read again soon
