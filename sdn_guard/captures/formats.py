"""The layout of pcap and pcapng files.

dpkt reads these a packet at a time, which alone takes longer than a scan may, and it knows only
the first interface of a pcapng file. So it is given only the interfaces' descriptions to read.
"""

import struct
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import dpkt
import numpy as np
from dpkt import pcapng

from sdn_guard.core.arrays import Floats, Ints
from sdn_guard.core.network.fields import Octets, windows

FILE_HEADER_BYTES = 24  # of pcap; and enough of any pcapng block to tell what it is
LONGEST_BLOCK = 16 << 20  # as in libpcap
_LONGEST_PACKET = 1 << 20
_MOST_INTERFACES = 1 << 16
# By magic number: the ticks in a second, and the length of a record's header.
_PCAP_KINDS = {
    dpkt.pcap.TCPDUMP_MAGIC: (1e6, 16),
    dpkt.pcap.TCPDUMP_MAGIC_NANO: (1e9, 16),
    dpkt.pcap.MODPCAP_MAGIC: (1e6, 24),
}
_PCAP_VERSIONS = {(2, minor) for minor in range(5)}
_MAGIC_NUMBERS = {pcapng.PCAPNG_BT_SHB} | {
    int.from_bytes(magic.to_bytes(4), order) for magic in _PCAP_KINDS for order in ("big", "little")
}


class Damaged(Exception):
    """A batch cannot be read past its first `packets_before` packets."""

    def __init__(self, packets_before: int) -> None:
        self.packets_before = packets_before


class Records(NamedTuple):
    data: Octets  # valid until the next batch is read
    start: Ints  # of each frame in `data`
    captured: Ints
    size: Ints  # on the wire
    time: Floats  # NaN if the file gives none
    link: Ints
    interface: Ints


class Section(ABC):
    """The part of a file that one file header describes. Joined files have several."""

    def __init__(self, byte_order: str, header_bytes: int) -> None:
        self._order, self.header_bytes = byte_order, header_bytes
        self._three_words = struct.Struct(f"{byte_order}III").unpack_from

    def length_at(self, data: Octets, at: int) -> int:
        """The length of the record there, or 0 unless a whole, sound one of this section is."""
        if at + 12 > len(data):
            return 0
        length = self._stated_length(data, at)
        return length if at + length <= len(data) else 0

    def is_damaged_at(self, rest: Octets) -> bool:
        """Whether the rest begins with neither a record, whole or not, nor another section."""
        return not (self._stated_length(rest, 0) or section_at(rest))

    @abstractmethod
    def guess(self, data: Octets, at: int, horizon: int) -> tuple[Ints, Ints]:
        """The starts and lengths of likely records, from the true one `at` up to the horizon."""

    @abstractmethod
    def records(self, data: Octets, starts: Ints) -> Records:
        """The packets among the records that start there."""

    @abstractmethod
    def _stated_length(self, data: Octets, at: int) -> int:
        """0 if no record of this section can begin so."""

    def _words(self, data: Octets, starts: Ints, count: int) -> Any:
        """A row for each of the first 32-bit numbers at those starts."""
        return windows(data, starts, 4 * count).view(f"{self._order}u4").T.astype(np.int64, "C")


def section_at(rest: Octets) -> Section | None:
    """The section whose header these bytes begin with, if they do."""
    if len(rest) < FILE_HEADER_BYTES:
        return None
    for order in "<>":
        magic, length, order_mark, link = struct.unpack_from(f"{order}III8xI", rest.data)
        if magic in _PCAP_KINDS and struct.unpack_from(f"{order}4xHH", rest.data) in _PCAP_VERSIONS:
            return _Pcap(order, *_PCAP_KINDS[magic], link & 0xFFFF)
        is_pcapng = magic == pcapng.PCAPNG_BT_SHB and order_mark == pcapng.BYTE_ORDER_MAGIC
        if is_pcapng and FILE_HEADER_BYTES < length <= LONGEST_BLOCK:
            return _Pcapng(order, length)
    return None


def _may_begin_a_section(data: Octets, at: int, first_word: int) -> bool:
    if first_word not in _MAGIC_NUMBERS:
        return False
    return at + FILE_HEADER_BYTES > len(data) or section_at(data[at:]) is not None


class _Pcap(Section):
    def __init__(self, byte_order: str, ticks: float, record_header: int, link: int) -> None:
        super().__init__(byte_order, FILE_HEADER_BYTES)
        self._ticks, self._record_header, self._link = ticks, record_header, link

    def guess(self, data: Octets, at: int, horizon: int) -> tuple[Ints, Ints]:
        # For 18 hours, every record's time has the same two high bytes.
        high = at + 2 * (self._order == "<")
        places = min(horizon, len(data) - self._record_header) - at
        found = []
        for parity in (0, 1):
            pairs = data[high + parity :][: (places + 1 - parity) // 2 * 2].view(np.uint16)
            is_alike = pairs == data[high : high + 2].view(np.uint16)
            found.append(np.flatnonzero(is_alike) * 2 + (at + parity))
        starts = np.sort(np.concatenate(found), kind="stable")
        _, fraction, captured, size = self._words(data, starts, 4)
        is_likely = (fraction < self._ticks) & (captured > 0) & (captured <= size)
        is_likely &= size <= _LONGEST_PACKET
        return starts[is_likely], captured[is_likely] + self._record_header

    def records(self, data: Octets, starts: Ints) -> Records:
        seconds, fraction, captured, size = self._words(data, starts, 4)
        time, link = seconds + fraction / self._ticks, np.full(len(starts), self._link)
        frames = starts + self._record_header
        return Records(data, frames, captured, size, time, link, np.zeros_like(link))

    def _stated_length(self, data: Octets, at: int) -> int:
        seconds, _, captured = self._three_words(data.data, at)
        is_sound = captured <= _LONGEST_PACKET and not _may_begin_a_section(data, at, seconds)
        return captured + self._record_header if is_sound else 0


class _Interface(NamedTuple):
    link: int
    ticks: float  # in a second
    offset: int  # seconds, to be added to its times


class _Pcapng(Section):
    _BLOCK_BYTES = 12  # its type, and its length before and after the body
    _PACKET_AT, _SIMPLE_PACKET_AT = 28, 12

    def __init__(self, byte_order: str, header_bytes: int) -> None:
        super().__init__(byte_order, header_bytes)
        self._interfaces: list[_Interface] = []

    def guess(self, data: Octets, at: int, horizon: int) -> tuple[Ints, Ints]:
        words = data[at:][: (horizon - at) // 4 * 4].view(f"{self._order}u4")
        found = np.flatnonzero(words[:-1] == pcapng.PCAPNG_BT_EPB)
        lengths = words[found + 1].astype(np.int64)
        is_likely = (lengths > self._PACKET_AT) & (lengths % 4 == 0)
        is_likely &= words.take(found + lengths // 4 - 1, mode="clip") == lengths
        return found[is_likely] * 4 + at, lengths[is_likely]

    def records(self, data: Octets, starts: Ints) -> Records:
        kind, length, interface, high, low, captured, size = self._words(data, starts, 7)
        is_sound = self._words(data, starts + length - 4, 1)[0] == length
        is_description = kind == pcapng.PCAPNG_BT_IDB
        described = len(self._interfaces) + is_description.cumsum()
        for each in np.flatnonzero(is_description).tolist():
            is_sound[each] &= self._describe(data[starts[each] :][: length[each]].tobytes())

        is_simple, is_old = kind == pcapng.PCAPNG_BT_SPB, kind == pcapng.PCAPNG_BT_PB
        is_packet = (kind == pcapng.PCAPNG_BT_EPB) | is_simple | is_old
        # The old block has 16 bits for its interface. The simple one has neither that nor a time.
        interface[is_old] = interface[is_old] >> 16 * (self._order == ">") & 0xFFFF
        interface[is_simple] = captured[is_simple] = 0
        body = length - np.where(is_simple, self._SIMPLE_PACKET_AT, self._PACKET_AT) - 4
        is_sound &= ~is_packet | ((interface < described) & (captured <= body))
        if not is_sound.all():
            raise Damaged(int(is_packet[: is_sound.argmin()].sum()))

        at = slice(None) if is_packet.all() else np.flatnonzero(is_packet)
        facts = np.array(self._interfaces, float).reshape(-1, len(_Interface._fields))
        link, ticks, offset = facts.T.take(interface[at], axis=1)
        time = np.where(is_simple[at], np.nan, (high[at] * 2.0**32 + low[at]) / ticks + offset)
        frames = starts[at] + self._PACKET_AT
        return Records(
            data, frames, captured[at], size[at], time, link.astype(np.int64), interface[at]
        )

    def _describe(self, block: bytes) -> bool:
        """Add the interface that this block describes, unless the block is unsound."""
        is_little = self._order == "<"
        kind = pcapng.InterfaceDescriptionBlockLE if is_little else pcapng.InterfaceDescriptionBlock
        try:
            description = kind(block)
            options = {option.code: option.data for option in description.opts}
            (resolution,) = options.get(pcapng.PCAPNG_OPT_IF_TSRESOL, b"\6")
            (offset,) = struct.unpack(
                f"{self._order}q", options.get(pcapng.PCAPNG_OPT_IF_TSOFFSET, bytes(8))
            )
        except dpkt.UnpackError, struct.error, ValueError:
            return False
        ticks = (2.0 if resolution & 0x80 else 10.0) ** (resolution & 0x7F)
        self._interfaces.append(_Interface(description.linktype, ticks, offset))
        return len(self._interfaces) <= _MOST_INTERFACES

    def _stated_length(self, data: Octets, at: int) -> int:
        kind, length, _ = self._three_words(data.data, at)
        is_sound = self._BLOCK_BYTES <= length <= LONGEST_BLOCK and length % 4 == 0
        return length if is_sound and not _may_begin_a_section(data, at, kind) else 0
