"""Hosts for the simulation that answer what reaches them, as Linux would."""

import math
from dataclasses import dataclass
from ipaddress import ip_address

import dpkt
from dpkt.tcp import TH_ACK, TH_RST, TH_SYN

from sdn_guard.core.identities import TCP, UDP, Port
from tests.frames import frame, unreachable

_ERRORS_AT_ONCE = 6  # and then one a second


def _opened(data, address):
    """The source and the segment of a frame for this address."""
    packet = dpkt.ethernet.Ethernet(data).data
    if isinstance(packet, dpkt.ip.IP) and packet.dst == ip_address(address).packed:
        return str(ip_address(packet.src)), packet.data
    return None, None


def _reply(near, far, segment, flags):
    return frame(
        near, far, TCP, dpkt.tcp.TCP(sport=segment.dport, dport=segment.sport, flags=flags)
    )


@dataclass
class Server:
    port: Port
    address: str
    is_up: bool = False
    is_silent: bool = False  # to UDP
    _errors_from: float = -math.inf

    def answers(self, data, count, now):
        client, segment = _opened(data, self.address)
        if isinstance(segment, dpkt.tcp.TCP) and segment.flags == TH_SYN:
            flags = TH_ACK | (TH_SYN if self.is_up else TH_RST)
            return [(_reply(self.address, client, segment, flags), count)]
        if not isinstance(segment, dpkt.udp.UDP) or self.is_silent:
            return []
        if self.is_up:
            answer = dpkt.udp.UDP(sport=segment.dport, dport=segment.sport)
            return [(frame(self.address, client, UDP, bytes(answer)), count)]
        self._errors_from = max(self._errors_from, now - _ERRORS_AT_ONCE)
        errors = min(math.ceil(count), int(now - self._errors_from))
        self._errors_from += errors
        return [(unreachable(client, self.address, UDP, segment), 1)] * errors


@dataclass
class Client:
    """Completes each handshake that a server takes up."""

    port: Port
    address: str

    def answers(self, data, count, now):
        server, segment = _opened(data, self.address)
        if isinstance(segment, dpkt.tcp.TCP) and segment.flags == TH_SYN | TH_ACK:
            return [(_reply(self.address, server, segment, TH_ACK), count)]
        return []
