"""What the core asks of switches. The openflow package turns these into messages."""

from dataclasses import dataclass, field
from enum import Enum
from ipaddress import IPv4Network, IPv6Network

from sdn_guard.core.identities import Counter, Flow, Host, Port, Rule

# Meters (lab): each rate limit at a port takes one.
RATE_LIMITS_PER_PORT = 5
# Packet-ins/s, for each port (lab): one port's flood cannot crowd out the others. The burst is as
# long as Open vSwitch's own queue, and takes spoofed sources to their aggregate at once.
PACKET_IN_RATE, PACKET_IN_BURST = 300, 100
# SYN-ACKs/s, for each port (lab): enough to learn which services are in use.
ANSWER_RATE, ANSWER_BURST = 5, 50
# Packets/s, for each block (lab): what its limit lets as far as the controller.
LIMIT_RATE, LIMIT_BURST = 20, 10


class Role(Enum):
    PROBING = "being probed"  # closed until we know what is behind it
    EDGE = "an edge port"
    LINK = "a link"
    CLOSED = "closed"  # to break a loop
    OPEN_LOOP = "on a loop through another switch"  # what comes round is not counted
    DOWN = "down"


@dataclass(frozen=True)
class ResetSwitch:
    """Replace our rules, except running blocks, with the empty pipeline."""

    switch: int
    forwarding: str | int = "own"  # as the setting, but "auto" only if it has none of its own


@dataclass(frozen=True)
class ClearFormerTables:
    """Delete the blocks of a release that used tables 0 to 4, and these ports' meters."""

    switch: int
    ports: frozenset[int]


@dataclass(frozen=True)
class StopAnswers:
    """Send us no SYN-ACKs, since the switch has no meters to hold them to a few."""

    switch: int


@dataclass(frozen=True)
class SetRole:
    """Open a port as an edge port or as a link, or close it."""

    port: Port
    role: Role


@dataclass(frozen=True)
class SetAllowed:
    """Start, or stop, letting these sources past every block."""

    switch: int
    network: IPv4Network | IPv6Network
    is_allowed: bool


@dataclass(frozen=True)
class SetFlooding:
    """Flood on these ports, and flood nothing that arrives by a link outside them."""

    switch: int
    ports: frozenset[int]
    spare_links: frozenset[int]
    is_normal: bool = False  # leave it to the switch's NORMAL action, and all other forwarding too


@dataclass(frozen=True)
class ShutOutput:
    """Stop, or resume, all sending by a port. No rule can keep NORMAL from flooding there."""

    port: Port
    is_shut: bool
    port_mac: str = "00:00:00:00:00:00"  # OpenFlow asks for it, so the connection fills it in


@dataclass(frozen=True)
class ShowFirstFragments:
    """Let a datagram's first fragment match on its ports, in the switch's own rules too."""

    switch: int
    is_on: bool = True


@dataclass(frozen=True)
class SendByNormal:
    """Give the switch's NORMAL action a frame, as if it had come in by this port."""

    port: Port
    frame: bytes


@dataclass(frozen=True)
class SetHost:
    """Stop, or resume, packet-ins for frames from this address at this port."""

    port: Port
    host: Host
    known: bool
    seconds: int = 0  # for a host whose home is another port


@dataclass(frozen=True)
class UseStandIn:
    """For this long, forward frames from this address at this port under another.

    NORMAL would otherwise learn it there, and take its owner's traffic away.
    """

    port: Port
    host: Host
    seconds: int


@dataclass(frozen=True)
class SetRoute:
    """Send frames for this MAC address out of one port. None floods them."""

    switch: int
    host: Host
    out_port: int | None


@dataclass(frozen=True)
class CountFlow:
    """Install a flow's count entries, with its handle in their cookies."""

    flow: Flow
    handle: int


@dataclass(frozen=True)
class ForgetFlow:
    """Delete a flow's count entries."""

    switch: int
    handle: int
    protocol: int


@dataclass(frozen=True)
class SampleFlow:
    """Start, or stop, packet-ins for a metered share of a flow's packets."""

    flow: Flow
    handle: int
    is_on: bool
    counters: frozenset[Counter]  # the kinds of packet concerned


@dataclass(frozen=True)
class Drop:
    """Drop for this long from now, replacing any earlier block with the same rule.

    A few of the packets come to us, through the switch's trickle meter of this number.
    """

    rule: Rule
    seconds: int
    serial: int
    meter: int = 0
    adds_meter: bool = True


@dataclass(frozen=True)
class LetPass:
    """Let one service, or one connection, past a block for this long."""

    rule: Rule
    seconds: int
    serial: int


@dataclass(frozen=True)
class WatchHandshake:
    """For a moment, let one connection's ACKs past a block, and send us copies."""

    rule: Rule
    serial: int


@dataclass(frozen=True)
class Release:
    """Forward a frame as if it had come in by this port, and got past every block."""

    port: Port
    frame: bytes


@dataclass(frozen=True)
class Undrop:
    """Delete a block's entries."""

    switch: int
    serial: int


@dataclass(frozen=True)
class RateLimit:
    """Meter a flow for this long from now, with one of its port's spare meters."""

    flow: Flow
    slot: int
    kbps: int
    seconds: int = 0
    serial: int = 0  # of its block


@dataclass(frozen=True)
class SendFrame:
    """A packet-out. One that `recurs` is worth encoding only once."""

    switch: int
    ports: tuple[int, ...]
    frame: bytes
    recurs: bool = False


@dataclass(frozen=True)
class ReadRules:
    """Find out what an earlier connection left in the switch."""

    switch: int


@dataclass(frozen=True)
class ReadFirstTable:
    """Find out whether the switch has since been given forwarding of its own."""

    switch: int


@dataclass(frozen=True)
class ReadDrops:
    """How many packets each block has dropped: those before counting, or those after it."""

    switch: int
    precedes_counting: bool


@dataclass(frozen=True)
class RefreshCounters:
    """Make the switch collect the flow counters that its datapath has cached."""

    switch: int


@dataclass(frozen=True)
class ReadCounters:
    """Read the counters of the ports, and perhaps of the count entries and the meters.

    It takes the place of an unanswered request in the same `lane`.
    """

    switch: int
    with_flows: bool
    with_meters: bool = False
    lane: int = field(default=0, compare=False)


Command = (
    ResetSwitch
    | ClearFormerTables
    | StopAnswers
    | SetRole
    | SetAllowed
    | SetFlooding
    | ShutOutput
    | ShowFirstFragments
    | SendByNormal
    | SetHost
    | UseStandIn
    | SetRoute
    | CountFlow
    | ForgetFlow
    | SampleFlow
    | Drop
    | LetPass
    | WatchHandshake
    | Release
    | Undrop
    | RateLimit
    | SendFrame
    | ReadRules
    | ReadFirstTable
    | ReadDrops
    | RefreshCounters
    | ReadCounters
)


@dataclass(frozen=True)
class InstalledRules:
    """The answer to ReadRules."""

    roles: dict[int, Role] = field(default_factory=dict)
    spare_links: set[int] = field(default_factory=set)
    hosts: dict[Host, int] = field(default_factory=dict)
    blocks: dict[Rule, float] = field(default_factory=dict)  # seconds left
    flows: list[Flow] = field(default_factory=list)  # at the ports that have blocks
    forwards_by_itself: bool = False
    foreign_in_our_way: int = 0  # rules that are not ours, in our tables
    serials: dict[Rule, int] = field(default_factory=dict)  # of the blocks
    drops: dict[int, int] = field(default_factory=dict)  # their packets so far, by serial
    former_ports: frozenset[int] = frozenset()  # those that an earlier release has set up


def addressee(command: Command) -> int:
    """The switch that a command is for."""
    match command:
        case CountFlow() | SampleFlow() | RateLimit():
            return command.flow.port.switch
        case SetRole() | ShutOutput() | SendByNormal() | SetHost() | UseStandIn() | Release():
            return command.port.switch
        case Drop() | LetPass() | WatchHandshake():
            return command.rule.port.switch
        case _:
            return command.switch
