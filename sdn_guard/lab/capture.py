"""Watch which packets really reach a host."""

import os
import signal
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from socket import IPPROTO_TCP

import dpkt
import numpy as np
from numpy.typing import NDArray

from sdn_guard.core.arrays import Bools, Floats, Ints
from sdn_guard.errors import UserError
from sdn_guard.lab.network import Host
from sdn_guard.lab.sandbox import SCRATCH, child_of
from traffic_gen.attacks import EXPERIMENTAL_ETHERTYPE
from traffic_gen.stream import ATTACK_TTL

_SNAP_BYTES = 72  # Ethernet, a VLAN tag, IPv6, and TCP as far as its flags
_ARP_FRAME_BYTES = 42
_ALL_TRAFFIC = f"ip or ip6 or arp or ether proto {EXPERIMENTAL_ETHERTYPE}"
_FLUSH_SECONDS = 1.2  # the kernel hands tcpdump a partly filled buffer after one second


@dataclass(frozen=True)
class Packets:
    """Delivered packets, as columns."""

    time: Floats
    headers: NDArray[np.uint8]

    def _field(self, in_ipv4: int, in_ipv6: int) -> Ints:
        is_ipv6 = self.headers[:, 12] == 0x86
        return np.where(is_ipv6, self.headers[:, in_ipv6], self.headers[:, in_ipv4]).astype(
            np.int64
        )

    @property
    def ttl(self) -> Ints:
        return self._field(22, 21)

    @property
    def is_attack(self) -> Bools:
        """Marked by its TTL, from which a router may have taken one."""
        return np.isin(self.ttl, (ATTACK_TTL, ATTACK_TTL - 1))

    @property
    def is_tcp(self) -> Bools:
        is_tcp: Bools = self.protocol == IPPROTO_TCP
        return is_tcp

    def has_tcp_flags(self, flags: int) -> Bools:
        """Exactly these."""
        same: Bools = self.is_tcp & (self._field(47, 67) == flags)
        return same

    @property
    def destination_port(self) -> Ints:
        return self._field(36, 56) * 256 + self._field(37, 57)

    @property
    def protocol(self) -> Ints:
        return self._field(23, 20)

    @property
    def size(self) -> Ints:
        not_counted = np.where(self.headers[:, 12] == 0x86, 14 + 40, 14)
        size: Ints = self._field(16, 18) * 256 + self._field(17, 19) + not_counted
        return np.where(self.headers[:, 13] == 0x06, _ARP_FRAME_BYTES, size)

    @property
    def begins_datagram(self) -> Bools:
        """Not TCP, ICMP or ARP, nor a fragment but the first."""
        head, protocol = self.headers, self.protocol
        offset = self._field(20, 56) * 256 + self._field(21, 57)
        is_later = np.where(head[:, 12] == 0x86, (protocol == 44) & (offset >= 8), offset & 0x1FFF)
        begins: Bools = ~np.isin(protocol, (1, 6, 58)) & (head[:, 13] != 0x06) & (is_later == 0)
        return begins

    def _equals(self, offset: int, value: bytes) -> Bools:
        wanted = np.frombuffer(value, np.uint8)
        same: Bools = (self.headers[:, offset : offset + len(value)] == wanted).all(axis=1)
        return same

    def from_mac(self, mac: str) -> Bools:
        return self._equals(6, bytes.fromhex(mac.replace(":", "")))

    def from_address(self, address: str) -> Bools:
        packed = ip_address(address).packed
        return self._equals(26 if len(packed) == 4 else 22, packed)

    def to_address(self, address: str) -> Bools:
        packed = ip_address(address).packed
        return self._equals(30 if len(packed) == 4 else 38, packed)

    @staticmethod
    def joined(parts: Sequence[Packets]) -> Packets:
        times, headers = zip(*((part.time, part.headers) for part in parts), strict=True)
        return Packets(np.concatenate(times), np.concatenate(headers))


class Capture:
    def __init__(
        self, host: Host, expression: str = _ALL_TRAFFIC, interface: str | None = None
    ) -> None:
        self.host = host
        self._file = SCRATCH / f"{uuid.uuid4().hex}.pcap"
        self._tcpdump = host.start(
            *("tcpdump", "-i", interface or host.interface, "-Z", "root", "-s", _SNAP_BYTES),
            *("-B", 32768, "-w", self._file, "-Q", "in", expression),
        )
        assert self._tcpdump.stdout
        said = self._tcpdump.stdout.readline()
        if "listening on" not in said:
            raise UserError(f"tcpdump did not start: {said}")

    def read(self) -> Packets:
        os.kill(child_of(self._tcpdump.pid), signal.SIGINT)
        said, _ = self._tcpdump.communicate(timeout=60)
        if "\n0 packets dropped by kernel" not in said:
            raise UserError(
                f"the capture on {self.host.name} lost packets: the machine is too busy"
            )
        path = f"/proc/{self.host.place.pid}/root{self._file}"
        times, headers = [], bytearray()
        with open(path, "rb") as file:
            for arrival, frame in dpkt.pcap.Reader(file):
                times.append(arrival)
                untagged = frame[:12] + frame[16:] if frame[12:14] == b"\x81\0" else frame
                headers += untagged.ljust(_SNAP_BYTES, b"\0")
        os.remove(path)
        return Packets(np.array(times), np.frombuffer(headers, np.uint8).reshape(-1, _SNAP_BYTES))


def finish(captures: Sequence[Capture]) -> list[Packets]:
    time.sleep(_FLUSH_SECONDS if captures else 0)
    return [capture.read() for capture in captures]
