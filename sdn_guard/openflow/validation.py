"""Keep from the framework's parser what would hang it, or is not OpenFlow at all.

Several of its parsers loop for ever on an inner length of zero, and would stall every switch.
"""

import struct

from sdn_guard.openflow.framework import ofp
from sdn_guard.openflow.message_filter import HEADER_BYTES

_NEWEST_VERSION = 6
# All that the handshake and this application need parsed. None of their parsers can loop.
_NEEDED = {
    ofp.OFPT_ERROR,
    ofp.OFPT_ECHO_REQUEST,
    ofp.OFPT_ECHO_REPLY,
    ofp.OFPT_FEATURES_REPLY,
    ofp.OFPT_PORT_STATUS,
}


def find_fault(data: bytes, has_said_hello: bool) -> str | None:
    """Why this message ends its connection, if it does."""
    version, kind, length = struct.unpack_from("!BBH", data)
    is_expected = has_said_hello or kind in (ofp.OFPT_HELLO, ofp.OFPT_ERROR)
    if not (1 <= version <= _NEWEST_VERSION and is_expected):
        return "it is not speaking OpenFlow"
    if length < HEADER_BYTES:
        return "it sent a message shorter than a header"
    if kind != ofp.OFPT_HELLO:
        is_agreed = version == ofp.OFP_VERSION or kind == ofp.OFPT_ERROR
        return None if is_agreed else "it changed its OpenFlow version"
    offset = HEADER_BYTES
    while offset < length:
        element_length = int.from_bytes(data[offset + 2 : offset + 4], "big")
        if not 4 <= element_length <= length - offset:
            return "it sent a malformed hello"
        offset += element_length
    return None


def is_needed(data: bytes) -> bool:
    if data[1] == ofp.OFPT_MULTIPART_REPLY:
        return int.from_bytes(data[8:10], "big") == int(ofp.OFPMP_PORT_DESC)
    return data[1] == ofp.OFPT_HELLO or data[1] in _NEEDED
