"""The fields of many packets' IP and transport headers at once. Missing ones are NaN."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdn_guard.core.arrays import Bools, Floats, Ints
from sdn_guard.core.identities import ICMP, ICMPV6, TCP, UDP
from sdn_guard.core.network.headers import AUTHENTICATION, EXTENSION_HEADERS, FRAGMENT_HEADER

HEADER_BYTES = 80  # IPv6, two short extension headers and TCP
TRANSPORT_BYTES = 20
_MOST_EXTENSIONS = 4
Octets = NDArray[np.uint8]


class Field(NamedTuple):
    protocols: tuple[int, ...]
    offset: int
    width: int  # in bytes


_ICMP = (ICMP, ICMPV6)
TRANSPORT_FIELDS = {
    "icmp_type": Field(_ICMP, 0, 1),
    "icmp_code": Field(_ICMP, 1, 1),
    "icmp_identifier": Field(_ICMP, 4, 2),
    "icmp_sequence": Field(_ICMP, 6, 2),
    "tcp_from_port": Field((TCP,), 0, 2),
    "tcp_to_port": Field((TCP,), 2, 2),
    "tcp_sequence": Field((TCP,), 4, 4),
    "tcp_acknowledgement": Field((TCP,), 8, 4),
    "tcp_flags": Field((TCP,), 13, 1),
    "tcp_window": Field((TCP,), 14, 2),
    "tcp_urgent": Field((TCP,), 18, 2),
    "udp_from_port": Field((UDP,), 0, 2),
    "udp_to_port": Field((UDP,), 2, 2),
    "udp_length": Field((UDP,), 4, 2),
}
WIDTHS = {
    "ip_length": 2,
    "ip_header_length": 1,
    "ip_class": 1,
    "ip_identification": 2,
    "ip_flags": 1,
    "ip_offset": 2,
    "ip_hop_limit": 1,
    "ip_protocol": 1,
    "tcp_header_length": 1,
    **{name: field.width for name, field in TRANSPORT_FIELDS.items()},
}


def number_at(octets: Octets, offset: int, width: int = 1) -> Ints:
    value = octets[:, offset].astype(np.int64)
    for following in range(offset + 1, offset + width):
        value = value << 8 | octets[:, following]
    return value


def windows(data: Octets, starts: Ints, width: int) -> Octets:
    """`width` bytes from each start, with zeros past the end."""
    if starts.max(initial=0) + width > len(data):
        data, starts = np.append(data, np.zeros(width, np.uint8)), np.minimum(starts, len(data))
    # Taken as single items, the windows are copied twice as fast as rows of bytes would be.
    items: Any = np.ndarray(len(data) - width + 1, f"V{width}", data.data, strides=(1,))
    taken: Octets = items[starts].view(np.uint8).reshape(-1, width)
    return taken


def cut_to(octets: Octets, lengths: Ints) -> Octets:
    """Make each row zero from its length on."""
    width = octets.shape[1]
    if (lengths < width).any():
        octets &= (np.tri(width + 1, width, -1, np.uint8) * 255).take(
            lengths.clip(0, width), axis=0
        )
    return octets


def slices(octets: Octets, starts: Ints, width: int) -> Octets:
    """`width` bytes of each row from its own start, with zeros past the row's end."""
    count, row_bytes = octets.shape
    taken = windows(octets.ravel(), np.arange(count) * row_bytes + starts, width)
    return cut_to(taken, row_bytes - starts)


class Datagrams:
    """Each row of `octets` begins with an IP header, or with a zero, and is padded with zeros."""

    def __init__(self, octets: Octets) -> None:
        self.octets = octets
        version = octets[:, 0] >> 4
        self.is_ipv6: Bools = version == 6
        self.is_ip: Bools = self.is_ipv6 | ((version == 4) & (octets[:, 0] & 0xF >= 5))
        self.header_length = self._either((number_at(octets, 0) & 0xF) * 4, 40)
        self.protocol = self._either(octets[:, 9], octets[:, 6])
        self.fragmenting = self._either(number_at(octets, 6, 2), 0)  # as IPv4 writes it
        for _ in range(_MOST_EXTENSIONS * bool(self.is_ipv6.any())):
            self._pass_an_extension()
        self.is_later: Bools = self.fragmenting & 0x1FFF > 0

    @cached_property
    def length(self) -> Ints:
        return self._either(number_at(self.octets, 2, 2), number_at(self.octets, 4, 2) + 40)

    @cached_property
    def transport(self) -> Octets:
        return slices(self.octets, self.header_length, TRANSPORT_BYTES)

    def carries(self, *protocols: int) -> Bools:
        carries: Bools = self.is_ip & ~self.is_later & np.isin(self.protocol, protocols)
        return carries

    def whole(self, name: str) -> Ints:
        """A field's value, meaningless where the packet lacks it."""
        if field := TRANSPORT_FIELDS.get(name):
            return number_at(self.transport, field.offset, field.width)
        octets = self.octets
        readers: dict[str, Callable[[], Ints]] = {
            "ip_length": lambda: self.length,
            "ip_header_length": lambda: self.header_length,
            "ip_class": lambda: self._either(octets[:, 1], number_at(octets, 0, 2) >> 4 & 0xFF),
            "ip_identification": lambda: self._either(number_at(octets, 4, 2), 0),
            "ip_flags": lambda: self.fragmenting >> 13,
            "ip_offset": lambda: self.fragmenting & 0x1FFF,
            "ip_hop_limit": lambda: self._either(octets[:, 8], octets[:, 7]),
            "ip_protocol": lambda: self.protocol,
            "tcp_header_length": lambda: (number_at(self.transport, 12) >> 4) * 4,
        }
        return readers[name]()

    def field(self, name: str, captured: Ints | float = np.inf) -> Floats:
        """Also NaN where it lies past the `captured` bytes."""
        like, has_it = (
            TRANSPORT_FIELDS.get("tcp_flags" if name == "tcp_header_length" else name),
            self.is_ip,
        )
        if like:
            is_captured = captured >= self.header_length + like.offset + like.width
            has_it = self.carries(*like.protocols) & is_captured
        return np.where(has_it, self.whole(name), np.nan)

    def _either(self, in_ipv4: Any, in_ipv6: Any) -> Ints:
        chosen: Ints = np.where(self.is_ipv6, in_ipv6, in_ipv4).astype(np.int64)
        return chosen

    def _pass_an_extension(self) -> None:
        is_first = self.fragmenting & 0x1FFF == 0
        at = np.flatnonzero(self.is_ipv6 & is_first)
        if not len(at := at[np.isin(self.protocol[at], EXTENSION_HEADERS)]):
            return
        kind, header = self.protocol[at], slices(self.octets[at], self.header_length[at], 4)
        size, where = number_at(header, 1), number_at(header, 2, 2)
        is_fragment = kind == FRAGMENT_HEADER
        self.fragmenting[at[is_fragment]] = (where >> 3 | (where & 1) << 13)[is_fragment]
        lengths = np.where(kind == AUTHENTICATION, (size + 2) * 4, (size + 1) * 8)
        self.header_length[at] += np.where(is_fragment, 8, lengths)
        self.protocol[at] = header[:, 0]
