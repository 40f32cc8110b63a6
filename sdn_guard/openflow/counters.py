"""Statistics replies as NumPy columns, straight from their bytes.

Every entry is a whole number of 64-bit words, and all that we need lies in its fixed header,
so an entry reads the same whatever its match and instructions are.
"""

import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sdn_guard.core.arrays import Floats, Ints
from sdn_guard.core.flows.readings import FlowReading, MeterReading, PortReading
from sdn_guard.openflow.pipeline import (
    COUNTER_BITS,
    DETAIL_BITS,
    FIRST_METER,
    KIND_MASK,
    METERS_PER_PORT,
    PACKET_IN_METERS,
    Kind,
    Reason,
    cookie,
)

# Words of ofp_flow_stats: 0 holds length and seconds, 1 nanoseconds, then as named.
_COOKIE, _PACKETS, _BYTES = 3, 4, 5
_SHORTEST_ENTRY_WORDS = 7
# As they lie in memory, so that finding the tag swaps no bytes.
_KIND_MASK, _COUNT_TAG = np.array([KIND_MASK, cookie(Kind.COUNT)], ">u8").view(np.uint64)
_PORT_ENTRY = struct.Struct("!I4x4Q64xII")  # number, totals, seconds, nanoseconds
_METER_ENTRY = struct.Struct("!IH10xQQ8x")  # id, length, packets, bytes; its bands follow
# By the slot of a port's meter. That of signals counts no flow.
_IS_OF_UNCOUNTED = {
    slot: reason != Reason.SAMPLE
    for slot, reason in enumerate(PACKET_IN_METERS)
    if reason != Reason.SIGNAL
}
# OpenFlow marks an unavailable counter with all ones.
_NO_COUNT, _NO_SECONDS = 2**64 - 1, 2**32 - 1


class MalformedReply(ValueError):
    pass


def decode_flows(body: bytes) -> FlowReading:
    """Our count entries among the joined bodies of a flow statistics reply."""
    if len(body) % 8:
        raise MalformedReply("flow statistics are not a whole number of words")
    words, halves = np.frombuffer(body, ">u8"), np.frombuffer(body, ">u4")
    starts = _find_entries(body)
    detail = (words[starts + _COOKIE] & np.uint64(2**DETAIL_BITS - 1)).astype(np.int64)
    return FlowReading(
        handle=detail >> COUNTER_BITS,
        counter=detail & (2**COUNTER_BITS - 1),
        packets=_available(words[starts + _PACKETS]),
        octets=_available(words[starts + _BYTES]),
        age=halves[2 * starts + 1] + halves[2 * starts + 2] / 1e9,
    )


def decode_ports(body: bytes) -> PortReading:
    if len(body) % _PORT_ENTRY.size:
        raise MalformedReply("port statistics are not a whole number of entries")
    # In plain Python, which is quicker than NumPy for the ports of one switch.
    numbers: list[int] = []
    totals: list[float] = []
    for number, *counts, seconds, nanoseconds in sorted(_PORT_ENTRY.iter_unpack(body)):
        numbers.append(number)
        totals += (
            [np.nan if n == _NO_COUNT else n for n in counts] if _NO_COUNT in counts else counts
        )
        totals.append(np.nan if seconds == _NO_SECONDS else seconds + nanoseconds / 1e9)
    return PortReading(np.array(numbers, np.int64), np.array(totals, float).reshape(-1, 5))


def decode_meters(body: bytes) -> MeterReading:
    reading, offset = {}, 0
    while offset < len(body):
        header = body[offset : offset + _METER_ENTRY.size].ljust(_METER_ENTRY.size, b"\0")
        meter, length, packets, octets = _METER_ENTRY.unpack(header)
        if not _METER_ENTRY.size <= length <= len(body) - offset:
            raise MalformedReply("a meter entry has an impossible length")
        number, slot = divmod(meter - FIRST_METER, METERS_PER_PORT)
        if number > 0 and slot in _IS_OF_UNCOUNTED and _NO_COUNT not in (packets, octets):
            reading[number, _IS_OF_UNCOUNTED[slot]] = float(packets), float(octets)
        offset += length
    return reading


def _available(counters: NDArray[np.uint64]) -> Floats:
    totals = counters.astype(float)
    totals[counters == _NO_COUNT] = np.nan
    return totals


def _find_entries(body: bytes) -> Ints:
    """The first word of each count entry.

    Entries vary in length, so they are found by their cookies' tag. That guess is right exactly
    when their lengths chain from the first byte to the last; otherwise the chain is walked.
    """
    tagged = np.frombuffer(body, np.uint64) & _KIND_MASK == _COUNT_TAG
    lengths = np.frombuffer(body, ">u2")[::4]
    starts: Ints = np.flatnonzero(tagged[_COOKIE:])
    spans = lengths[starts]
    edges = np.concatenate([starts * 8, [len(body)]])
    is_chained = (edges[1:] - edges[:-1] == spans) & (spans >= _SHORTEST_ENTRY_WORDS * 8)
    if edges[0] == 0 and is_chained.all():
        return starts

    is_start = np.zeros(len(lengths), np.bool_)
    is_start[np.fromiter(walk_entries(body), np.intp)] = True
    return starts[is_start[starts]]


def walk_entries(body: bytes) -> Iterator[int]:
    """The first word of every entry."""
    offset = 0
    while offset < len(body):
        length = int.from_bytes(body[offset : offset + 2], "big")
        if length % 8 or not _SHORTEST_ENTRY_WORDS * 8 <= length <= len(body) - offset:
            raise MalformedReply("a flow entry has an impossible length")
        yield offset // 8
        offset += length
