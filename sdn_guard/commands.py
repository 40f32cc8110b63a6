"""What the core asks of switches. The openflow package turns these into messages."""

from dataclasses import dataclass
from enum import Enum

from sdn_guard.identities import Flow, Port, Source


class Role(Enum):
    PROBING = "probing"  # closed until we know what is behind it
    EDGE = "edge"
    LINK = "link"
    DOWN = "down"


@dataclass(frozen=True)
class ResetSwitch:
    """Replace our rules, except running blocks, with the empty pipeline."""

    switch: int


@dataclass(frozen=True)
class SetRole:
    port: Port
    role: Role


@dataclass(frozen=True)
class SendProbe:
    port: Port
    frame: bytes


@dataclass(frozen=True)
class SetFlooding:
    """Flood on these ports, and flood nothing that arrives by a link outside them."""

    switch: int
    ports: frozenset[int]
    spare_links: frozenset[int]


@dataclass(frozen=True)
class SetHost:
    """Stop, or resume, reporting frames from this address at this port."""

    port: Port
    mac: bytes
    known: bool


@dataclass(frozen=True)
class SetRoute:
    switch: int
    mac: bytes
    out_port: int | None


@dataclass(frozen=True)
class CountFlow:
    flow: Flow
    ticket: int


@dataclass(frozen=True)
class ForgetFlow:
    switch: int
    ticket: int


@dataclass(frozen=True)
class DropSource:
    """Drop a source for this long from now, replacing any earlier block of it."""

    source: Source
    seconds: int
    serial: int


@dataclass(frozen=True)
class RefreshCounters:
    switch: int


@dataclass(frozen=True)
class ReadCounters:
    switch: int
    with_flows: bool


Command = (
    ResetSwitch
    | SetRole
    | SendProbe
    | SetFlooding
    | SetHost
    | SetRoute
    | CountFlow
    | ForgetFlow
    | DropSource
    | RefreshCounters
    | ReadCounters
)


def addressee(command: Command) -> int:
    """The switch that a command is for."""
    match command:
        case SetRole() | SendProbe() | SetHost():
            return command.port.switch
        case CountFlow():
            return command.flow.port.switch
        case DropSource():
            return command.source.port.switch
        case _:
            return command.switch
