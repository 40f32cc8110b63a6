"""Read the packet-ins that our packet-in table sends."""

from functools import lru_cache

from sdn_guard.openflow.framework import ofp
from sdn_guard.openflow.pipeline import Reason, Table

_TABLE_AT, _MATCH_AT, _FIELDS_AT = 15, 24, 28
_IN_PORT, _METADATA = (
    (ofp.OFPXMC_OPENFLOW_BASIC << 16 | field << 9 | size).to_bytes(4, "big")
    for field, size in ((ofp.OFPXMT_OFB_IN_PORT, 4), (ofp.OFPXMT_OFB_METADATA, 8))
)
_LONGEST_MATCH = 1024


def decode_packet_in(data: bytes) -> tuple[int, bool, bytes] | None:
    """The port, whether no entry counted the frame, and the frame. None if it is not ours."""
    length = int.from_bytes(data[_MATCH_AT + 2 : _FIELDS_AT], "big")
    frame_at = _MATCH_AT + (length + 7) // 8 * 8 + 2
    if frame_at > len(data) or length > _LONGEST_MATCH or data[_TABLE_AT] != Table.PACKET_IN:
        return None
    number, is_uncounted = _read_match(data[_FIELDS_AT : _MATCH_AT + length])
    return number, is_uncounted, data[frame_at:]


@lru_cache(maxsize=1024)
def _read_match(fields: bytes) -> tuple[int, bool]:
    values, at = {}, 0
    while at + 4 <= len(fields):
        end = at + 4 + fields[at + 3]
        values[fields[at : at + 4]], at = int.from_bytes(fields[at + 4 : end], "big"), end
    return values.get(_IN_PORT, 0), bool(values.get(_METADATA, 0) & Reason.UNCOUNTED)
