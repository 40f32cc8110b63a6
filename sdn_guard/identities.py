"""How ports, sources and flows are named throughout the controller."""

from enum import IntEnum
from ipaddress import ip_address
from typing import NamedTuple

ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58


class Special(IntEnum):
    """Packets that form flows of their own, numbered above the IP protocols."""

    FRAGMENT = 256  # any but a datagram's first
    ODD_TCP = 257  # none of SYN, ACK and RST
    UNREACHABLE = 258
    BAD_HEADER = 259  # ICMPv6 parameter problem: how IPv6 refuses a protocol
    SOLICITATION = 260  # IPv6 neighbour solicitation


ICMP_ERRORS = (Special.UNREACHABLE, Special.BAD_HEADER)
PROTOCOL_NAMES: dict[int, str] = {
    ICMP: "ICMP",
    TCP: "TCP",
    UDP: "UDP",
    ICMPV6: "ICMP",
    Special.FRAGMENT: "fragment",
    Special.ODD_TCP: "odd-flag TCP",
    Special.UNREACHABLE: "ICMP error",
    Special.BAD_HEADER: "ICMP error",
    Special.SOLICITATION: "neighbour discovery",
}


class Port(NamedTuple):
    switch: int
    number: int

    def __str__(self) -> str:
        return f"switch {self.switch} port {self.number}"


class Source(NamedTuple):
    """An address as seen at one port. The same address at another port is another source."""

    port: Port
    address: bytes

    def __str__(self) -> str:
        return f"{ip_address(self.address)} at {self.port}"


class Direction(NamedTuple):
    """One way of a conversation, wherever it enters the network."""

    source: bytes
    destination: bytes
    protocol: int  # an IP protocol, or a Special

    def reverse(self) -> "Direction":
        return Direction(self.destination, self.source, self.protocol)


class Flow(NamedTuple):
    port: Port
    direction: Direction

    @property
    def source(self) -> Source:
        return Source(self.port, self.direction.source)


class Counter(IntEnum):
    """The kinds of packet that a flow counts apart, each with its own switch entry."""

    PLAIN = 0
    REQUEST = 1  # TCP SYN without ACK; ICMP echo request
    ACCEPT = 2  # TCP SYN with ACK
    RESET = 3  # TCP RST without ACK: "I know of no such connection"
