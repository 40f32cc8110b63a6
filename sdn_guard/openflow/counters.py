"""Statistics replies as NumPy columns, straight from their bytes.

Every entry is a whole number of 64-bit words, and all that we need lies in its fixed header,
so an entry reads the same whatever its match and instructions are.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sdn_guard.features.readings import Floats, FlowReading, Ints, PortReading
from sdn_guard.openflow.pipeline import COUNTER_BITS, DETAIL_BITS, Kind, cookie

# Words of ofp_flow_stats: 0 holds length and seconds, 1 nanoseconds, then as named.
_COOKIE, _PACKETS, _BYTES = 3, 4, 5
_SHORTEST_ENTRY_WORDS = 7
_COUNT_TAG = cookie(Kind.COUNT) >> DETAIL_BITS
_PORT_ENTRY = np.dtype(
    {
        "names": ["number", "totals", "seconds", "nanoseconds"],
        "formats": [">u4", (">u8", 4), ">u4", ">u4"],
        "offsets": [0, 8, 104, 108],
    }
)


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
        ticket=detail >> COUNTER_BITS,
        counter=detail & (2**COUNTER_BITS - 1),
        packets=_available(words[starts + _PACKETS]),
        octets=_available(words[starts + _BYTES]),
        age=halves[2 * starts + 1] + halves[2 * starts + 2] / 1e9,
    )


def decode_ports(body: bytes) -> PortReading:
    if len(body) % _PORT_ENTRY.itemsize:
        raise MalformedReply("port statistics are not a whole number of entries")
    entries = np.frombuffer(body, _PORT_ENTRY)
    entries = entries[np.argsort(entries["number"])]
    totals = np.empty((len(entries), 5))
    totals[:, :4] = _available(entries["totals"])
    totals[:, 4] = _available(entries["seconds"]) + entries["nanoseconds"] / 1e9
    return PortReading(entries["number"].astype(np.int64), totals)


def _available(counters: NDArray[np.unsignedinteger]) -> Floats:
    """OpenFlow marks an unavailable counter with all ones."""
    return np.where(counters == np.iinfo(counters.dtype).max, np.nan, counters)


def _find_entries(body: bytes) -> Ints:
    """The first word of each count entry.

    Entries vary in length, so they are found by their cookies' tag. That guess is right exactly
    when their lengths chain from the first byte to the last; otherwise the chain is walked.
    """
    tagged = np.frombuffer(body, ">u4")[::2] >> (DETAIL_BITS - 32) == _COUNT_TAG
    lengths = np.frombuffer(body, ">u2")[::4]
    starts: Ints = np.flatnonzero(tagged[_COOKIE:])
    spans = lengths[starts]
    if np.all(spans >= _SHORTEST_ENTRY_WORDS * 8) and np.array_equal(
        np.append(0, starts * 8 + spans), np.append(starts * 8, len(body))
    ):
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
