"""Commands as the bytes of OpenFlow 1.3 messages."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from sdn_guard import commands
from sdn_guard.openflow import guarding, pipeline, plumbing
from sdn_guard.openflow.framework import PROTOCOL, ofp, parser
from sdn_guard.openflow.messages import send
from sdn_guard.openflow.pipeline import Kind, Table, cookie

_RECURRING = (commands.RefreshCounters, commands.ReadCounters, commands.ReadDrops)


def encode(command: commands.Command) -> list[bytes]:
    """The messages that carry out a command, each with an xid of zero."""
    recurs = (
        command.recurs
        if isinstance(command, commands.SendFrame)
        else isinstance(command, _RECURRING)
    )
    return (_encode_recurring if recurs else _encode)(command)


def _encode(command: commands.Command) -> list[bytes]:
    encoded = []
    for message in _messages(command):
        message.set_xid(0)
        message.serialize()
        encoded.append(bytes(message.buf))
    return encoded


_encode_recurring = lru_cache(maxsize=16384)(_encode)


def _messages(command: commands.Command) -> Iterable[Any]:
    match command:
        case commands.ResetSwitch(_, forwarding):
            return plumbing.empty_pipeline(forwarding)
        case commands.SetAllowed():
            return guarding.allowance_rules(command)
        case commands.SetRole(port, role):
            return plumbing.port_rules(port.number, role)
        case commands.SetFlooding():
            return plumbing.flooding_rules(command)
        case commands.SetHost():
            return [plumbing.host_rule(command)]
        case commands.SetRoute():
            return [plumbing.route_rule(command)]
        case commands.SendFrame(_, ports, frame):
            return [send(frame, *ports)]
        case commands.CountFlow():
            return guarding.count_entries(command)
        case commands.SampleFlow():
            return [guarding.sampling(command)]
        case commands.ForgetFlow(_, ticket):
            return [guarding.forgetting(ticket)]
        case commands.Drop():
            return guarding.block_rules(command)
        case commands.Undrop(_, serial):
            return [guarding.unblocking(serial)]
        case commands.Throttle():
            return guarding.throttle_rules(command)
        case commands.RefreshCounters():
            return [plumbing.refresh()]
        case commands.ReadRules():
            return [_flow_request(ofp.OFPTT_ALL, 0, 0)]
        case commands.ReadDrops():
            return [_flow_request(Table.GUARD, cookie(Kind.BLOCK), pipeline.KIND_MASK)]
        case commands.ReadCounters(_, with_flows):
            flows = _flow_request(Table.COUNT, cookie(Kind.COUNT), pipeline.KIND_MASK)
            return [flows] * with_flows + [parser.OFPPortStatsRequest(PROTOCOL, 0, ofp.OFPP_ANY)]


def _flow_request(table: int, marked: int, mask: int) -> Any:
    return parser.OFPFlowStatsRequest(PROTOCOL, table_id=table, cookie=marked, cookie_mask=mask)
