"""The bytes that a switch would send, for the speed benchmark and the tests."""

import struct
from collections.abc import Iterable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from sdn_guard.core.commands import CountFlow
from sdn_guard.core.identities import Direction, Flow, Port
from sdn_guard.openflow.encoding import encode
from sdn_guard.openflow.framework import ofp

_LONGEST_BODY = 65535 - 16


@lru_cache
def entry_tails(protocol: int, address_bytes: int) -> list[bytes]:
    """The match and instructions of each entry of such a flow, in the order of Counter."""
    flow = Flow(Port(1, 1), Direction(bytes(address_bytes), bytes(address_bytes), protocol))
    return [flow_mod[48:] for flow_mod in encode(CountFlow(flow, 0))]


def flow_entry(cookie: int, packets: int, octets: int, age: float, tail: bytes) -> bytes:
    seconds, milliseconds = divmod(round(age * 1000), 1000)
    fields = 48 + len(tail), 1, seconds, milliseconds * 10**6, 10, cookie, packets, octets
    return struct.pack("!HBxIIH10xQQQ", *fields) + tail


def port_entry(number: int, rx_packets: int, rx_bytes: int, age: float) -> bytes:
    seconds, milliseconds = divmod(round(age * 1000), 1000)
    fields = number, rx_packets, 0, rx_bytes, 0, seconds, milliseconds * 10**6
    return struct.pack("!I4x4Q64xII", *fields)


def multipart(kind: int, xid: int, entries: Iterable[bytes]) -> list[bytes]:
    bodies = [bytearray()]
    for entry in entries:
        if len(bodies[-1]) + len(entry) > _LONGEST_BODY:
            bodies.append(bytearray())
        bodies[-1] += entry
    return [
        struct.pack(
            "!BBHIHH4x",
            4,
            ofp.OFPT_MULTIPART_REPLY,
            16 + len(body),
            xid,
            kind,
            body is not bodies[-1],
        )
        + body
        for body in bodies
    ]


def recording_datapath() -> Any:
    """Stands in for a connected switch, and keeps what is sent to it in `sent`."""
    sent: list[bytes] = []
    never_full = SimpleNamespace(full=lambda: False)
    return SimpleNamespace(id=1, xid=7, send_q=never_full, send=sent.append, sent=sent)
