"""Steady traffic for the simulation."""

import itertools
from dataclasses import dataclass, field
from ipaddress import ip_address

import dpkt
from dpkt.tcp import TH_ACK, TH_FIN, TH_RST, TH_SYN

from sdn_guard.core.identities import ICMP, ICMPV6, TCP, UDP, Direction, Flow, Port
from tests.frames import frame

_SOURCE_PORTS = itertools.cycle(range(1024, 60000))
_FLAGS = {
    "requests": TH_SYN,
    "accepts": TH_SYN | TH_ACK,
    "plain": TH_ACK,
    "closes": TH_FIN | TH_ACK,
    "resets": TH_RST,
}
_ECHO_TYPES = {ICMP: {"requests": 8, "plain": 0}, ICMPV6: {"requests": 128, "plain": 129}}


@dataclass
class Traffic:
    """One flow's packets per second, by Counter."""

    port: Port
    source: str
    destination: str
    protocol: int
    plain: float = 0
    requests: float = 0
    accepts: float = 0
    resets: float = 0
    closes: float = 0
    size: int = 60
    service: int = 80
    macs: dict = field(default_factory=dict)

    @property
    def rates(self):
        return {kind: getattr(self, kind) for kind in _FLAGS if getattr(self, kind)}

    @property
    def flow(self):
        ends = (ip_address(each).packed for each in (self.source, self.destination))
        return Flow(self.port, Direction(*ends, self.protocol))

    def frame(self, kind=None):
        """By default, one of its commonest kind."""
        kind, segment = kind or max(self.rates, key=self.rates.get), None
        if self.protocol == TCP:
            ports = {"sport": next(_SOURCE_PORTS), "dport": self.service}
            segment = bytes(dpkt.tcp.TCP(**ports, flags=_FLAGS[kind]))
        elif self.protocol == UDP:
            segment = bytes(dpkt.udp.UDP(sport=5000, dport=self.service))
        elif self.protocol in _ECHO_TYPES:
            segment = bytes([_ECHO_TYPES[self.protocol][kind]]) + bytes(7)
        data = frame(self.source, self.destination, self.protocol, segment, **self.macs)
        return data.ljust(self.size, b"\0")


@dataclass
class Repeated:
    """One frame, so many times a second."""

    port: Port
    data: bytes
    rate: float

    @property
    def rates(self):
        return {"its own": self.rate}

    def frame(self, kind=None):
        return self.data
