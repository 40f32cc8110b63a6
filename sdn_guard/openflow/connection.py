"""One switch's connection: what we have asked of it, and the replies that belong to us."""

import logging
import math
import struct
from collections import OrderedDict
from dataclasses import dataclass, field, replace
from typing import Any

from sdn_guard.core.commands import (
    Command,
    Drop,
    InstalledRules,
    ReadCounters,
    ReadDrops,
    ReadFirstTable,
    ReadRules,
    ShutOutput,
)
from sdn_guard.core.flows.readings import FlowReading, MeterReading, PortReading
from sdn_guard.openflow.backlog import Backlog
from sdn_guard.openflow.counters import MalformedReply, decode_flows, decode_meters, decode_ports
from sdn_guard.openflow.encoding import encode
from sdn_guard.openflow.framework import hang_up, ofp
from sdn_guard.openflow.pipeline import COUNTER_BITS, DETAIL_BITS, KIND_MASK, Kind, cookie
from sdn_guard.openflow.reconciliation import (
    decode_drops,
    decode_installed_rules,
    has_outgrown_our_forwarding,
    lacks_our_way_in,
)
from sdn_guard.openflow.roles import Election
from sdn_guard.openflow.upkeep import Upkeep, is_news

log = logging.getLogger(__name__)

MAX_OPEN_REQUESTS = 4096
MAX_REPLY_BYTES = 1 << 30
MAX_UNSENT_BYTES = 64 << 20
_BODY_OFFSET = 16
_PARTS_DECODED_AT_ONCE = 16  # a megabyte, which is still in the processor's cache
_READINGS = ReadCounters, ReadDrops, ReadFirstTable, ReadRules
_XID = struct.Struct("!I")
_TYPE_AND_FLAGS = struct.Struct("!8xHH")  # of a multipart message; of an error, type and code
_QUOTED_FLOW_MOD = struct.Struct("!13xB6xQ")  # an error quotes the message: its type and cookie


@dataclass(frozen=True)
class Counters:
    ports: PortReading
    flows: FlowReading | None
    meters: MeterReading


@dataclass(frozen=True)
class Drops:
    by_serial: dict[int, int]


@dataclass(frozen=True)
class BlockAnswer:
    serial: int
    refusal: str | None
    is_full: bool = False


@dataclass(frozen=True)
class NoRoomToCount:
    handle: int


@dataclass(frozen=True)
class NoMeters:
    pass


@dataclass(frozen=True)
class OwnForwarding:
    """The switch has been given some, and no longer needs ours."""


@dataclass(frozen=True)
class LostRules:
    """Nothing leads to our tables any more."""


Answer = (
    Counters
    | Drops
    | LostRules
    | OwnForwarding
    | InstalledRules
    | BlockAnswer
    | NoRoomToCount
    | NoMeters
)


@dataclass
class _Reading:
    xid: int
    parts: dict[int, list[memoryview]]  # by multipart type
    unfinished: set[int]
    size: int = 0
    flows: list[FlowReading] = field(default_factory=list)  # the parts decoded so far


def _kind_of(request: Command | None) -> object:
    """A reading supersedes an unfinished one of the same kind."""
    if isinstance(request, ReadCounters):
        return request.lane
    return request if isinstance(request, ReadDrops) else type(request)


class Connection:
    """Encodes commands for one switch, and turns its replies into Answers."""

    def __init__(self, datapath: Any, now: float = 0.0, election: Election | None = None) -> None:
        self.datapath, self.backlog = datapath, Backlog()
        self.heard_at = self.inspected_at = now
        self.repaired_at = -math.inf
        self._is_in_repair = self._forwards_by_itself = False
        self.is_ready = False  # its rules have been read, and the core knows of it
        self._requests: OrderedDict[int, Command] = OrderedDict()
        self._request_count = 0
        self._routine_xid = self._next_xid()  # for messages that get no reply but an error
        self._readings: dict[object, _Reading] = {}  # by `_kind_of` command
        self._unsent = bytearray()
        self._complaints: set[str] = set()
        self._upkeep_xid = self._next_xid()
        self.upkeep = Upkeep(election or Election(), self._send_for_upkeep)

    def pause(self) -> None:
        """Take no commands, nor the answers to earlier ones, until the rules are read again."""
        self.is_ready = False
        self._readings.clear()
        self.upkeep.meters.forget()

    def await_repair(self) -> None:
        self.pause()
        self._is_in_repair = True

    def read_rules(self) -> None:
        """Take no commands until the switch has said what it holds."""
        self.pause()
        self.queue(ReadRules(self.datapath.id))

    def inspect(self, now: float) -> None:
        """Ask whether the switch has been given forwarding of its own, or has lost ours."""
        self.inspected_at = now
        if self.is_ready:
            self.queue(ReadFirstTable(self.datapath.id))

    def note_repair(self, now: float) -> None:
        self.repaired_at = now

    def note_heard(self, now: float) -> None:
        self.heard_at = now

    def queue(self, command: Command) -> None:
        if isinstance(command, ShutOutput):
            if not (port := self.datapath.ports.get(command.port.number)):
                return
            command = replace(command, port_mac=port.hw_addr)
        messages = encode(command)
        xids = [self._routine_xid] * len(messages)
        if isinstance(command, _READINGS):
            kinds = {_TYPE_AND_FLAGS.unpack_from(message)[0] for message in messages}
            xids = [self._open(command)] * len(messages)
            self._readings[_kind_of(command)] = _Reading(
                xids[0], {kind: [] for kind in kinds}, kinds
            )
        elif isinstance(command, Drop):
            xids[0] = xids[-1] = self._open(command)
        unsent = self._unsent
        for message, xid in zip(messages, xids, strict=True):
            unsent += message
            _XID.pack_into(unsent, 4 - len(message), xid)
            if message[1] == ofp.OFPT_METER_MOD:
                self.upkeep.meters.note_sent(message)

    def flush(self) -> bool:
        """Send what is queued, but never wait for a switch. Says whether it has all gone."""
        outgoing = self.datapath.send_q
        if self._unsent and outgoing is not None and not outgoing.full():
            self.datapath.send(bytes(self._unsent))
            self._unsent.clear()
        elif len(self._unsent) > MAX_UNSENT_BYTES:
            self._complain("has stopped reading: closing its connection")
            self._unsent.clear()
            hang_up(self.datapath)
        return not self._unsent

    def owns(self, kind: int, xid: int) -> bool:
        replies = (ofp.OFPT_MULTIPART_REPLY, ofp.OFPT_BARRIER_REPLY, ofp.OFPT_ERROR)
        return kind in replies and (xid == self._routine_xid or xid in self._requests)

    def is_for_upkeep(self, xid: int, data: bytes) -> bool:
        if xid == self._upkeep_xid:
            return data[1] in (ofp.OFPT_ROLE_REPLY, ofp.OFPT_MULTIPART_REPLY, ofp.OFPT_ERROR)
        return is_news(data)

    def receive(self, kind: int, xid: int, data: bytes) -> Answer | None:
        """Take one message that we own. Gives an Answer if that completes one."""
        answer = self._decode(kind, xid, data)
        if isinstance(answer, InstalledRules):
            if self._is_in_repair:
                # Its rules may be half reloaded, and our forwarding would pass what they forbid.
                answer = replace(answer, forwards_by_itself=self._forwards_by_itself)
            self._forwards_by_itself = answer.forwards_by_itself
            self.is_ready, self._is_in_repair = True, False
        return answer

    def _decode(self, kind: int, xid: int, data: bytes) -> Answer | None:
        request = self._requests.get(xid)
        if kind == ofp.OFPT_ERROR:
            return self._refused(request, data.ljust(_QUOTED_FLOW_MOD.size, b"\0"))
        if isinstance(request, Drop):
            del self._requests[xid]
            return BlockAnswer(request.serial, None)
        reading = self._readings.get(_kind_of(request))
        if reading is None or reading.xid != xid:
            return None
        try:
            return self._join(reading, data)
        except MalformedReply as error:
            self._complain(f"sent a reply that is being ignored: {error}")
            self._readings.pop(_kind_of(request), None)
            return InstalledRules() if isinstance(request, ReadRules) else None

    def _refused(self, request: Command | None, data: bytes) -> Answer | None:
        error = _TYPE_AND_FLAGS.unpack_from(data)
        reason = str(ofp.ofp_error_code_to_str(*error))
        is_full = error == (ofp.OFPET_FLOW_MOD_FAILED, ofp.OFPFMFC_TABLE_FULL)
        if isinstance(request, Drop):
            return BlockAnswer(request.serial, reason, is_full)
        quoted_kind, marked = _QUOTED_FLOW_MOD.unpack_from(data)
        is_of_meters = quoted_kind == ofp.OFPT_METER_MOD or error[0] == ofp.OFPET_METER_MOD_FAILED
        if quoted_kind == ofp.OFPT_METER_MOD:
            self.upkeep.meters.note_refused(data[_TYPE_AND_FLAGS.size :])
        if is_of_meters or (isinstance(request, ReadCounters) and request.with_meters):
            self._complain(
                "has no meters for us: floods are still blocked, but it can rate-limit "
                "neither its packet-ins nor any flow"
            )
            return NoMeters()
        self._complain(f"refused a message: {reason}")
        if is_full and marked & KIND_MASK == cookie(Kind.COUNT):
            return NoRoomToCount(marked % 2**DETAIL_BITS >> COUNTER_BITS)
        return InstalledRules() if isinstance(request, ReadRules) else None

    def _join(self, reading: _Reading, data: bytes) -> Answer | None:
        reading.size += len(data)
        if len(data) < _BODY_OFFSET or reading.size > MAX_REPLY_BYTES:
            raise MalformedReply("it has an impossible size")
        kind, flags = _TYPE_AND_FLAGS.unpack_from(data)
        if kind not in reading.unfinished:
            raise MalformedReply("it is not of the kind asked for")
        reading.parts[kind].append(memoryview(data)[_BODY_OFFSET:])
        if not flags & ofp.OFPMPF_REPLY_MORE:
            reading.unfinished.remove(kind)
        is_long = kind == ofp.OFPMP_FLOW and len(reading.parts[kind]) >= _PARTS_DECODED_AT_ONCE
        if is_long and isinstance(self._requests[reading.xid], ReadCounters):
            reading.flows.append(decode_flows(b"".join(reading.parts[kind])))
            reading.parts[kind].clear()
        if reading.unfinished:
            return None
        bodies = {kind: b"".join(parts) for kind, parts in reading.parts.items()}
        request = self._requests.pop(reading.xid)
        del self._readings[_kind_of(request)]
        if isinstance(request, ReadRules):
            return decode_installed_rules(self.datapath.id, bodies[ofp.OFPMP_FLOW])
        if isinstance(request, ReadFirstTable):
            if lacks_our_way_in(bodies[ofp.OFPMP_FLOW]):
                return LostRules()
            return OwnForwarding() if has_outgrown_our_forwarding(bodies[ofp.OFPMP_FLOW]) else None
        if isinstance(request, ReadDrops):
            return Drops(decode_drops(bodies[ofp.OFPMP_FLOW]))
        flows = bodies.get(ofp.OFPMP_FLOW)
        return Counters(
            decode_ports(bodies.get(ofp.OFPMP_PORT_STATS, b"")),
            None if flows is None else FlowReading.joined([*reading.flows, decode_flows(flows)]),
            decode_meters(bodies.get(ofp.OFPMP_METER, b"")),
        )

    def _send_for_upkeep(self, message: bytes) -> None:
        if message:
            self._unsent += message[:4] + _XID.pack(self._upkeep_xid) + message[8:]

    def _next_xid(self) -> int:
        # Half the ring away from the framework's own xids: no clash with other apps, and no lock.
        xid: int = (self.datapath.xid + 2**31 + self._request_count) % 2**32
        self._request_count = self._request_count % 2**24 + 1
        return xid

    def _open(self, request: Command) -> int:
        xid = self._next_xid()
        self._requests[xid] = request
        if len(self._requests) > MAX_OPEN_REQUESTS:
            self._requests.popitem(last=False)
        return xid

    def _complain(self, complaint: str) -> None:
        if complaint not in self._complaints and len(self._complaints) < 32:
            self._complaints.add(complaint)
            log.warning("switch %d %s", self.datapath.id, complaint)
