"""One switch's connection: what we have asked of it, and the replies that belong to us."""

import logging
import socket
import struct
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from sdn_guard.commands import Command, DropSource, ReadCounters
from sdn_guard.features.readings import FlowReading, PortReading
from sdn_guard.openflow.counters import MalformedReply, decode_flows, decode_ports
from sdn_guard.openflow.encoding import encode
from sdn_guard.openflow.framework import ofp

log = logging.getLogger(__name__)

MAX_OPEN_REQUESTS = 1024
MAX_BUFFERED_BYTES = 1 << 30
MAX_UNSENT_BYTES = 64 << 20
_BODY_OFFSET = 16
_TYPE_AND_FLAGS = struct.Struct("!8xHH")


@dataclass(frozen=True)
class Counters:
    ports: PortReading
    flows: FlowReading | None


@dataclass(frozen=True)
class BlockAnswer:
    serial: int
    refusal: str | None


@dataclass
class _Poll:
    xid: int
    parts: dict[int, list[bytes]]  # by multipart type
    unfinished: set[int] = field(default_factory=set)
    size: int = 0


class Connection:
    def __init__(self, datapath: Any) -> None:
        self.datapath = datapath
        self._requests: OrderedDict[int, Command] = OrderedDict()
        self._request_count = 0
        self._poll: _Poll | None = None
        self._unsent = bytearray()

    def queue(self, command: Command) -> None:
        if isinstance(command, ReadCounters):
            # A newer poll supersedes one that never finished.
            kinds = {ofp.OFPMP_PORT_STATS, *[ofp.OFPMP_FLOW] * command.with_flows}
            self._poll = _Poll(self._open(command), {kind: [] for kind in kinds}, kinds)
            for request in _requests(command.with_flows):
                self._unsent += request[:4] + self._poll.xid.to_bytes(4, "big") + request[8:]
        elif isinstance(command, DropSource):
            self._unsent += encode(command, self._open(command))
        else:
            self._unsent += encode(command)

    def flush(self) -> None:
        """Send what is queued, but never wait for a switch that is not reading."""
        outgoing = self.datapath.send_q
        if self._unsent and outgoing is not None and not outgoing.full():
            self.datapath.send(bytes(self._unsent))
            self._unsent.clear()
        elif len(self._unsent) > MAX_UNSENT_BYTES:
            log.error("switch %d has stopped reading: closing its connection", self.datapath.id)
            self.close()

    def close(self) -> None:
        self._unsent.clear()
        with suppress(OSError):
            self.datapath.socket.shutdown(socket.SHUT_RDWR)

    def owns(self, kind: int, xid: int) -> bool:
        replies = (ofp.OFPT_MULTIPART_REPLY, ofp.OFPT_BARRIER_REPLY, ofp.OFPT_ERROR)
        return kind in replies and xid in self._requests

    def receive(self, kind: int, xid: int, data: bytes) -> Counters | BlockAnswer | None:
        request = self._requests.get(xid)
        refusal = describe_error(data) if kind == ofp.OFPT_ERROR else None
        if isinstance(request, DropSource):
            if kind == ofp.OFPT_BARRIER_REPLY:
                del self._requests[xid]
            return BlockAnswer(request.serial, refusal)
        if self._poll is None or self._poll.xid != xid:
            return None
        try:
            if refusal:
                raise MalformedReply(f"the request was refused with {refusal}")
            return self._join(self._poll, data)
        except MalformedReply as error:
            log.warning("ignoring a poll of switch %d: %s", self.datapath.id, error)
            self._poll = None
            return None

    def _join(self, poll: _Poll, data: bytes) -> Counters | None:
        poll.size += len(data)
        if len(data) < _BODY_OFFSET or poll.size > MAX_BUFFERED_BYTES:
            raise MalformedReply("the reply has an impossible size")
        kind, flags = _TYPE_AND_FLAGS.unpack_from(data)
        if kind not in poll.unfinished:
            raise MalformedReply("the reply is not of the kind asked for")
        poll.parts[kind].append(data[_BODY_OFFSET:])
        if not flags & ofp.OFPMPF_REPLY_MORE:
            poll.unfinished.remove(kind)
        if poll.unfinished:
            return None
        self._poll = None
        del self._requests[poll.xid]
        flows = poll.parts.get(ofp.OFPMP_FLOW)
        return Counters(
            decode_ports(b"".join(poll.parts[ofp.OFPMP_PORT_STATS])),
            None if flows is None else decode_flows(b"".join(flows)),
        )

    def _open(self, request: Command) -> int:
        # Half the ring away from the framework's own xids: no clash with other apps, and no lock.
        self._request_count = (self._request_count + 1) % 2**24
        xid: int = (self.datapath.xid + 2**31 + self._request_count) % 2**32 or 1
        self._requests[xid] = request
        if len(self._requests) > MAX_OPEN_REQUESTS:
            self._requests.popitem(last=False)
        return xid


def describe_error(data: bytes) -> str:
    kind, code = _TYPE_AND_FLAGS.unpack_from(data.ljust(_TYPE_AND_FLAGS.size, b"\0"))
    return str(ofp.ofp_error_code_to_str(kind, code))


@lru_cache
def _requests(with_flows: bool) -> list[bytes]:
    """Encoded once: polls differ only in their xid."""
    data, messages = encode(ReadCounters(0, with_flows)), []
    while data:
        length = int.from_bytes(data[2:4], "big")
        messages.append(data[:length])
        data = data[length:]
    return messages
