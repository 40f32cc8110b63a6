"""What the detector concludes from a window."""

from dataclasses import dataclass, field
from enum import Enum

from sdn_guard.core.classifier import Condition
from sdn_guard.core.identities import TCP, Counter, Flow, address_text, is_any, is_ipv6, packet_name


class Cause(Enum):
    """Which kind of unwanted packet a flow has most of, in the words of a block's reason."""

    FLOODED = "copied to every port"
    REFUSED = "refused with ICMP errors"
    VOID = "that no working program would send"
    RESETS = "outside any connection"
    UNFINISHED = "that lead to no conversation"
    CONTROL = "that nobody asked for"
    REPEATED = "all with the same payload"
    HELD = "unfinished HTTP requests held open at"
    STRAY = "outside its connections"
    NONE = "which the model takes for an attack"


@dataclass(frozen=True)
class Alert:
    """A flow that is flooding, and why the model says so."""

    flow: Flow
    counter: Counter  # the packets that make the flood; PLAIN if it is not one special kind
    own: list[float]  # packets per second, by Counter
    back: list[float]  # those of the reverse flow
    began: float  # the window that they are from
    cause: Cause
    unwanted_rate: float  # or the number of requests that are held
    conditions: list[Condition]
    is_proven_alone: bool  # by this flow's own evidence, and not only by its source's
    kind: str | None = None  # with the most evidence against its source, if the model has kinds

    @property
    def packet_rate(self) -> float:
        return sum(self.own)

    @property
    def rate(self) -> float:
        """Of the packets that make the flood."""
        return self.packet_rate if self.counter is Counter.PLAIN else self.own[self.counter]

    def describe(self, service: int | None) -> str:
        """Such as `2,040 SYNs a second to 10.0.0.1:80, none completed`."""
        _, destination, protocol = self.flow.direction
        name, symptom = packet_name(protocol, self.counter), self.cause.value
        is_flag = protocol == TCP and self.counter is not Counter.PLAIN
        packets = f"{name}s" if is_flag else f"{name} packets"
        if is_flag and self.counter is Counter.REQUEST and self.cause is not Cause.NONE:
            symptom = "few completed" if self.own[Counter.PLAIN] else "none completed"
        victim = "many hosts" if is_any(destination) else address_text(destination)
        if service is not None and is_any(destination):
            victim = f"port {service} of {victim}"
        elif service is not None:
            victim = f"[{victim}]:{service}" if is_ipv6(destination) else f"{victim}:{service}"
        text = f"{self.rate:,.0f} {packets} a second to {victim}, {symptom}"
        if self.cause is Cause.HELD:
            text = f"{self.unwanted_rate:,.0f} {self.cause.value} {victim}"
        return f"{text}, like {self.kind}" if self.kind else text


@dataclass(frozen=True)
class Verdict:
    """The flows that the model has flagged, and those of them that have enough evidence."""

    flagged: list[int] = field(default_factory=list)  # rows
    alerts: list[Alert] = field(default_factory=list)
    watch: set[int] = field(default_factory=set)  # switches to read again soon
    seconds: float = 0.0  # the longest of the flagged flows' windows
