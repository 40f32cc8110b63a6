"""Commands as OpenFlow 1.3 messages."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from sdn_guard import commands
from sdn_guard.commands import Role
from sdn_guard.identities import ICMP_ERRORS, Counter, Special
from sdn_guard.network.probes import LLDP
from sdn_guard.openflow import matches, pipeline
from sdn_guard.openflow.framework import PROTOCOL, ofp, parser
from sdn_guard.openflow.matches import Match
from sdn_guard.openflow.pipeline import Kind, Report, Table, cookie

_FRAGMENTS_NX_MATCH = 3  # lets a first fragment match on its ICMP type
_NO_SUCH_METADATA = 1 << 63


def serialize(message: Any, xid: int = 0) -> bytes:
    message.set_xid(xid)
    message.serialize()
    return bytes(message.buf)


def encode(command: commands.Command, xid: int = 0) -> bytes:
    """The messages that carry out a command. Replies and errors come back with this xid."""
    if isinstance(command, commands.SendProbe | commands.RefreshCounters):
        return _encode_recurring(command)
    return b"".join(serialize(message, xid) for message in _messages(command))


@lru_cache(maxsize=16384)
def _encode_recurring(command: commands.Command) -> bytes:
    return b"".join(serialize(message) for message in _messages(command))


def _messages(command: commands.Command) -> Iterator[Any]:
    match command:
        case commands.ResetSwitch():
            yield from _empty_pipeline()
        case commands.SetRole(port, role):
            yield from _port_rules(port.number, role)
        case commands.SendProbe(port, frame):
            actions = [parser.OFPActionOutput(port.number)]
            yield parser.OFPPacketOut(
                PROTOCOL, ofp.OFP_NO_BUFFER, ofp.OFPP_CONTROLLER, actions, frame
            )
        case commands.SetFlooding(_, ports, spare_links):
            yield from _flooding_rules(sorted(ports), sorted(spare_links))
        case commands.SetHost(port, mac, known):
            match = {"in_port": port.number, "eth_src": mac.hex(":")}
            yield (
                _add(Table.ADMIT, 20, match, _goto(Table.COUNT))
                if known
                else _delete(Table.ADMIT, match)
            )
        case commands.SetRoute(_, mac, out_port):
            match = {"eth_dst": mac.hex(":")}
            if out_port is None:
                yield _delete(Table.FORWARD, match)
            else:
                yield _add(Table.FORWARD, 20, match, _output(out_port), _goto(Table.REPORT))
        case commands.CountFlow():
            yield from _count_entries(command)
        case commands.ForgetFlow(_, ticket):
            mask = pipeline.WHOLE_MASK >> pipeline.COUNTER_BITS << pipeline.COUNTER_BITS
            yield _delete(
                Table.COUNT, {}, cookie(Kind.COUNT, ticket << pipeline.COUNTER_BITS), mask
            )
        case commands.DropSource():
            yield from _block_rules(command)
        case commands.RefreshCounters():
            # Any change of rule makes Open vSwitch collect its datapath's counters.
            yield _add(Table.REPORT, 0, {"metadata": _NO_SUCH_METADATA})
        case commands.ReadCounters(_, with_flows):
            if with_flows:
                yield parser.OFPFlowStatsRequest(
                    PROTOCOL,
                    table_id=Table.COUNT,
                    cookie=cookie(Kind.COUNT),
                    cookie_mask=pipeline.KIND_MASK,
                )
            yield parser.OFPPortStatsRequest(PROTOCOL, 0, ofp.OFPP_ANY)


def _empty_pipeline() -> Iterator[Any]:
    yield parser.OFPSetConfig(PROTOCOL, _FRAGMENTS_NX_MATCH, ofp.OFPCML_NO_BUFFER)
    for kind in (Kind.PLUMBING, Kind.COUNT):
        yield _delete(ofp.OFPTT_ALL, {}, cookie(kind))
    yield parser.OFPBarrierRequest(PROTOCOL)
    yield _add(Table.ADMIT, 0, {})
    for (family, protocol), match in matches.SPECIAL.items():
        reasons = Report.UNCOUNTED | Report.SIGNAL * (protocol in ICMP_ERRORS)
        special = {"eth_type": family, **match}
        yield _add(Table.COUNT, 30, special, _report(reasons), _goto(Table.GUARD))
    for family in matches.FAMILIES:
        uncounted = {"eth_type": family}
        yield _add(Table.COUNT, 1, uncounted, _report(Report.UNCOUNTED), _goto(Table.GUARD))
    yield _add(Table.COUNT, 0, {}, _goto(Table.GUARD))
    yield _add(Table.GUARD, 0, {}, _goto(Table.FORWARD))
    # Where a switch refuses the ports' meters, and with them their rules, these serve instead.
    yield _add(Table.REPORT, 1, {"metadata": 0})
    yield _add(Table.REPORT, 0, {}, _output(ofp.OFPP_CONTROLLER))


def _port_rules(number: int, role: Role) -> Iterator[Any]:
    here = {"in_port": number}
    meters = {signals: pipeline.meter_id(number, signals) for signals in (False, True)}
    if role is Role.EDGE:
        yield _add(Table.ADMIT, 10, here, _report(Report.NEW_HOST), _goto(Table.COUNT))
    elif role is Role.LINK:
        yield _add(Table.ADMIT, 10, here, _goto(Table.FORWARD))
    else:
        yield _delete(ofp.OFPTT_ALL, here)
        for meter in meters.values():
            yield parser.OFPMeterMod(PROTOCOL, ofp.OFPMC_DELETE, 0, meter)
    if role is not Role.PROBING:
        return
    probe = {**here, "eth_type": LLDP}
    yield _add(Table.ADMIT, 30, probe, _report(Report.SIGNAL), _goto(Table.REPORT))
    yield _add(Table.REPORT, 10, {**here, "metadata": 0})
    for signals, meter in meters.items():
        band = parser.OFPMeterBandDrop(pipeline.REPORT_RATE, pipeline.REPORT_BURST)
        flags = ofp.OFPMF_PKTPS | ofp.OFPMF_BURST
        yield parser.OFPMeterMod(PROTOCOL, ofp.OFPMC_ADD, flags, meter, [band])
        match = {**here, "metadata": (Report.SIGNAL * signals, Report.SIGNAL)}
        yield _add(
            Table.REPORT, 5, match, parser.OFPInstructionMeter(meter), _output(ofp.OFPP_CONTROLLER)
        )


def _flooding_rules(ports: list[int], spare_links: list[int]) -> Iterator[Any]:
    spare = cookie(Kind.PLUMBING, 1)
    yield _delete(Table.FORWARD, {}, spare, pipeline.WHOLE_MASK)
    for number in spare_links:
        yield _add(Table.FORWARD, 10, {"in_port": number}, cookie=spare)
    yield _add(Table.FORWARD, 0, {}, _output(*ports), _goto(Table.REPORT))


def _count_entries(command: commands.CountFlow) -> Iterator[Any]:
    protocol = command.flow.direction.protocol
    # The controller reads every ICMP error, to learn which traffic it refuses.
    report = [_report(Report.SIGNAL)] if protocol in ICMP_ERRORS else []
    for counter, match in matches.counters(command.flow).items():
        yield _add(
            Table.COUNT,
            40 if protocol >= min(Special) else 10 if counter is Counter.PLAIN else 20,
            match,
            *report,
            _goto(Table.GUARD),
            cookie=cookie(Kind.COUNT, command.ticket << pipeline.COUNTER_BITS | counter),
            flags=ofp.OFPFF_RESET_COUNTS,
        )


def _block_rules(command: commands.DropSource) -> Iterator[Any]:
    match = {
        "in_port": command.source.port.number,
        **matches.address("src", command.source.address),
    }
    timed = {"cookie": cookie(Kind.BLOCK, command.serial), "hard_timeout": command.seconds}
    yield _add(Table.GUARD, 10, match, **timed)
    # Dropped too, but sampled: a flood that changes its kind or victim keeps its block.
    uncounted = {**match, "metadata": (Report.UNCOUNTED, Report.UNCOUNTED)}
    yield _add(Table.GUARD, 11, uncounted, _goto(Table.REPORT), **timed)
    yield parser.OFPBarrierRequest(PROTOCOL)


def _add(table: Table, priority: int, match: Match, *instructions: Any, **options: int) -> Any:
    return parser.OFPFlowMod(
        PROTOCOL,
        table_id=table,
        priority=priority,
        match=_match(match),
        instructions=list(instructions),
        **{"cookie": cookie(Kind.PLUMBING), **options},
    )


def _delete(
    table: int, match: Match, marked: int = cookie(Kind.PLUMBING), mask: int = pipeline.KIND_MASK
) -> Any:
    return parser.OFPFlowMod(
        PROTOCOL,
        cookie=marked,
        cookie_mask=mask,
        table_id=table,
        command=ofp.OFPFC_DELETE,
        out_port=ofp.OFPP_ANY,
        out_group=ofp.OFPG_ANY,
        match=_match(match),
    )


def _match(match: Match) -> Any:
    # In our order: the framework's own would put Nicira fields before their prerequisites.
    return parser.OFPMatch(_ordered_fields=list(match.items()))


def _goto(table: Table) -> Any:
    return parser.OFPInstructionGotoTable(table)


def _report(reasons: int) -> Any:
    return parser.OFPInstructionWriteMetadata(reasons, reasons)


def _output(*ports: int) -> Any:
    actions: Sequence[Any] = [parser.OFPActionOutput(port, ofp.OFPCML_NO_BUFFER) for port in ports]
    return parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, actions)
