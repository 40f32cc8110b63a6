"""A capture file's packet records. Scapy opens the file, and reads pcapng."""

import struct
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scapy.utils import RawPcapNgReader

from sdn_guard.core.arrays import Floats, Ints
from sdn_guard.core.network.fields import Octets, windows

_BATCH_BYTES, _BATCH_PACKETS = 8 << 20, 1 << 13
_LONGEST_PACKET = 1 << 20
_RECORD_HEADER_BYTES = 16


class Damaged(Exception):
    """The file cannot be read past the records given so far."""


class Records(NamedTuple):
    data: Octets  # valid until the next batch is read
    start: Ints  # of each frame in `data`
    captured: Ints
    size: Ints  # on the wire
    time: Floats
    link: Ints


def read_records(reader: Any) -> Iterator[Records]:
    return _of_pcapng(reader) if isinstance(reader, RawPcapNgReader) else _of_pcap(reader)


def _of_pcapng(reader: Any) -> Iterator[Records]:
    while batch := list(islice(reader, _BATCH_PACKETS)):
        frames, facts = zip(*batch, strict=True)
        link, per_second, high, low, size = np.array([each[:5] for each in facts], float).T
        if np.isnan(high).any():  # a simple packet block has no time
            raise Damaged
        captured = np.fromiter(map(len, frames), np.int64)
        data, time = np.frombuffer(b"".join(frames), np.uint8), (high * 2**32 + low) / per_second
        start = captured.cumsum() - captured
        yield Records(data, start, captured, size.astype(np.int64), time, link.astype(np.int64))
        if len(batch) < _BATCH_PACKETS:
            break
    # Scapy takes a block that it cannot read for the end of the file.
    if reader.f.read(1):
        raise Damaged


def _of_pcap(reader: Any) -> Iterator[Records]:
    """Scapy's own loop over these records would take longer than all the rest of a scan."""
    length_at = struct.Struct(f"{reader.endian}8xI").unpack_from
    # One buffer serves every batch, with room for the part of a record that the last one left.
    content, rest = bytearray(_BATCH_BYTES + 2 * _LONGEST_PACKET), 0
    while count := reader.f.readinto(memoryview(content)[rest : rest + _BATCH_BYTES]):
        end, at, found = rest + count, 0, []
        last = end - _RECORD_HEADER_BYTES
        while at <= last:
            found.append(at)
            at += length_at(content, at)[0] + _RECORD_HEADER_BYTES
        if at > end:
            at = found.pop()
        if found:
            data, start = np.frombuffer(content, np.uint8), np.array(found)
            headers = windows(data, start, _RECORD_HEADER_BYTES).view(f"{reader.endian}u4")
            seconds, fraction, captured, size = headers.astype(np.int64).T
            time = seconds + fraction / (1e9 if reader.nano else 1e6)
            link = np.full(len(start), reader.linktype & 0xFFFF)
            yield Records(data, start + _RECORD_HEADER_BYTES, captured, size, time, link)
        if at <= last and length_at(content, at)[0] > _LONGEST_PACKET:
            raise Damaged
        rest = end - at  # at the end of the file, a packet that was cut off
        content[:rest] = content[at:end]
