"""Commands as the bytes of OpenFlow 1.3 messages."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from sdn_guard.core import commands
from sdn_guard.core.identities import Direction, Flow, Port, is_any, is_vlan_id
from sdn_guard.openflow import base_entries, block_entries, former_tables, guard_entries, pipeline
from sdn_guard.openflow.framework import PROTOCOL, ofp, parser
from sdn_guard.openflow.messages import send, send_through
from sdn_guard.openflow.pipeline import COUNTER_BITS, Kind, Table, cookie

_COOKIE_AT, _COOKIE_END = 8, 16  # in a flow-mod
# Stand-ins that occur nowhere else in a message, nor in one another.
_PORT, _SOURCE, _DESTINATION = (bytes(range(first, first + 16)) for first in (0xA0, 0xB0, 0xC0))
_VLAN = 0xEDC

# For each message: what comes before its cookie, the cookie without a handle, and the rest as
# a format string.
_Template = list[tuple[bytes, int, bytes]]


def encode(command: commands.Command) -> list[bytes]:
    """The messages that carry out a command, each with an xid of zero.

    The framework takes about 0.1 ms over each, so whatever can be is encoded only once.
    """
    match command:
        case commands.CountFlow():
            (_, number), (source, destination, protocol), vlan = command.flow
            ends = _like(source, _SOURCE), _like(destination, _DESTINATION)
            template = _counting(*ends, protocol, _VLAN if is_vlan_id(vlan) else vlan)
            fields = {b"port": number.to_bytes(4, "big"), b"from": source, b"to": destination}
            if vlan:
                fields[b"vlan"] = _vlan_field(vlan)
            return _fill(template, command.handle, fields)
        case commands.ForgetFlow(_, handle, protocol):
            return _fill(_forgetting(protocol), handle, {})
        case commands.RefreshCounters() | commands.ReadCounters() | commands.ReadDrops():
            return _encode_recurring(command)
        case commands.SendFrame(recurs=True):
            return _encode_recurring(command)
        case commands.SetRole(port, role):
            return _encode_for_any_switch(commands.SetRole(Port(0, port.number), role))
        case (
            commands.ResetSwitch()
            | commands.SetRoute()
            | commands.SendFrame()
            | commands.ReadFirstTable()
        ):
            return _encode_for_any_switch(replace(command, switch=0))
    return _encode(command)


def _encode(command: commands.Command) -> list[bytes]:
    encoded = []
    for message in _messages(command):
        message.set_xid(0)
        message.serialize()
        encoded.append(bytes(message.buf))
    return encoded


_encode_recurring = lru_cache(maxsize=65536)(_encode)
_encode_for_any_switch = lru_cache(maxsize=512)(_encode)


def _is_particular(address: bytes) -> bool:
    """Any address, and the unspecified one, get entries of another shape."""
    return any(address) and not is_any(address)


def _vlan_field(vlan: int) -> bytes:
    field: int = ofp.OXM_OF_VLAN_VID << 16 | ofp.OFPVID_PRESENT | vlan
    return field.to_bytes(6, "big")


def _like(address: bytes, stand_in: bytes) -> bytes:
    return stand_in[: len(address)] if _is_particular(address) else address


@lru_cache(maxsize=4096)
def _counting(source: bytes, destination: bytes, protocol: int, vlan: int) -> _Template:
    port = Port(0, int.from_bytes(_PORT[:4], "big"))
    flow = Flow(port, Direction(source, destination, protocol), vlan)
    fields = {b"port": _PORT[:4], b"from": source, b"to": destination}
    stand_ins = {name: value for name, value in fields.items() if _is_particular(value)}
    stand_ins[b"vlan"] = _vlan_field(_VLAN)
    return _cut(commands.CountFlow(flow, 0), stand_ins)


@lru_cache(maxsize=512)
def _forgetting(protocol: int) -> _Template:
    return _cut(commands.ForgetFlow(0, 0, protocol), {})


def _cut(command: commands.Command, stand_ins: dict[bytes, bytes]) -> _Template:
    template = []
    for message in _encode(command):
        rest = message[_COOKIE_END:].replace(b"%", b"%%")
        for name, stand_in in stand_ins.items():
            rest = rest.replace(stand_in, b"%%(%b)b" % name)
        marked = int.from_bytes(message[_COOKIE_AT:_COOKIE_END], "big")
        template.append((message[:_COOKIE_AT], marked, rest))
    return template


def _fill(template: _Template, handle: int, fields: dict[bytes, bytes]) -> list[bytes]:
    return [
        head + (marked | handle << COUNTER_BITS).to_bytes(8, "big") + rest % fields
        for head, marked, rest in template
    ]


def _messages(command: commands.Command) -> Iterable[Any]:
    match command:
        case commands.ResetSwitch(_, forwarding):
            return base_entries.empty_pipeline(forwarding)
        case commands.ClearFormerTables(_, ports):
            return former_tables.clearing(ports)
        case commands.StopAnswers():
            return [base_entries.no_answers()]
        case commands.UseStandIn():
            return [base_entries.stand_in_entry(command)]
        case commands.SetAllowed():
            return guard_entries.allow_list_entries(command)
        case commands.SetRole(port, role):
            return base_entries.port_entries(port.number, role)
        case commands.SetFlooding():
            return base_entries.flooding_entries(command)
        case commands.ShutOutput():
            return [base_entries.port_output(command)]
        case commands.ShowFirstFragments(_, is_on):
            return [base_entries.fragment_handling(is_on)]
        case commands.SendByNormal(port, frame):
            return [send(frame, ofp.OFPP_NORMAL, in_port=port.number)]
        case commands.SetHost():
            return [base_entries.host_entry(command)]
        case commands.SetRoute():
            return [base_entries.route_entry(command)]
        case commands.SendFrame(_, ports, frame):
            return [send(frame, *ports)]
        case commands.CountFlow():
            return guard_entries.count_entries(command)
        case commands.SampleFlow():
            return guard_entries.sampling(command)
        case commands.ForgetFlow():
            return guard_entries.forgetting(command)
        case commands.Drop():
            return block_entries.blocking(command)
        case commands.LetPass():
            return [block_entries.passing(command)]
        case commands.WatchHandshake():
            return [block_entries.watching(command)]
        case commands.Release(port, frame):
            return [send_through(Table.PASS, port.number, frame)]
        case commands.Undrop(_, serial):
            return [block_entries.unblocking(serial)]
        case commands.RateLimit():
            return guard_entries.rate_limit_entries(command)
        case commands.RefreshCounters():
            return [base_entries.refresh()]
        case commands.ReadRules():
            return [_flow_request(ofp.OFPTT_ALL, 0, 0)]
        case commands.ReadFirstTable():
            return [_flow_request(Table.FIRST, 0, 0)]
        case commands.ReadDrops(_, precedes_counting):
            table = Table.ADMIT if precedes_counting else Table.GUARD
            return [_flow_request(table, cookie(Kind.BLOCK), pipeline.KIND_MASK)]
        case commands.ReadCounters(_, with_flows, with_meters):
            flows = _flow_request(Table.COUNT, cookie(Kind.COUNT), pipeline.KIND_MASK)
            meters = parser.OFPMeterStatsRequest(PROTOCOL, 0, ofp.OFPM_ALL)
            ports = parser.OFPPortStatsRequest(PROTOCOL, 0, ofp.OFPP_ANY)
            wanted = (flows, with_flows), (meters, with_meters), (ports, True)
            return [request for request, is_wanted in wanted if is_wanted]


def _flow_request(table: int, marked: int, mask: int) -> Any:
    return parser.OFPFlowStatsRequest(PROTOCOL, table_id=table, cookie=marked, cookie_mask=mask)
