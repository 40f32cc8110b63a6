"""Short ways to write the OpenFlow 1.3 messages that we send."""

from typing import Any

from sdn_guard.openflow.framework import PROTOCOL, ofp, parser
from sdn_guard.openflow.matches import Match
from sdn_guard.openflow.pipeline import KIND_MASK, Kind, Priority, Table, check_declared, cookie

_NXAST_CLONE = 42


def add(priority: Priority, match: Match, *instructions: Any, **options: int) -> Any:
    gotos = [each for each in instructions if isinstance(each, parser.OFPInstructionGotoTable)]
    check_declared(priority.table, match, [each.table_id for each in gotos])
    return parser.OFPFlowMod(
        PROTOCOL,
        table_id=priority.table,
        priority=priority.number,
        # In our order: the framework's own would put Nicira fields before their prerequisites.
        match=parser.OFPMatch(_ordered_fields=list(match.items())),
        instructions=list(instructions),
        **{"cookie": cookie(Kind.BASE), **options},
    )


def delete(table: int, match: Match, marked: int = cookie(Kind.BASE), mask: int = KIND_MASK) -> Any:
    return parser.OFPFlowMod(
        PROTOCOL,
        cookie=marked,
        cookie_mask=mask,
        table_id=table,
        command=ofp.OFPFC_DELETE,
        out_port=ofp.OFPP_ANY,
        out_group=ofp.OFPG_ANY,
        match=parser.OFPMatch(**match),
    )


def goto(table: Table) -> Any:
    return parser.OFPInstructionGotoTable(table)


def mark(bits: int) -> Any:
    return parser.OFPInstructionWriteMetadata(bits, bits)


def output(*ports: int) -> Any:
    return parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, _outputs(ports))


def resubmit(table: int) -> Any:
    """Run another pipeline on a copy of the packet, so that neither sees the other's changes."""
    actions = bytearray()
    for action in (
        parser.OFPActionSetField(metadata=0),
        parser.NXActionResubmitTable(table_id=table),
    ):
        action.serialize(actions, len(actions))
    clone = parser.NXActionUnknown(_NXAST_CLONE, bytes(6) + actions)
    return parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, [clone])


def send(frame: bytes, *ports: int) -> Any:
    return parser.OFPPacketOut(
        PROTOCOL, ofp.OFP_NO_BUFFER, ofp.OFPP_CONTROLLER, _outputs(ports), frame
    )


def send_through(table: Table, in_port: int, frame: bytes) -> Any:
    """Put a frame into the pipeline at this table, as if it had come in by this port."""
    action = parser.NXActionResubmitTable(table_id=table)
    return parser.OFPPacketOut(PROTOCOL, ofp.OFP_NO_BUFFER, in_port, [action], frame)


def add_meter(number: int, unit: int, rate: int, burst: int) -> Any:
    band = parser.OFPMeterBandDrop(rate, burst)
    return parser.OFPMeterMod(PROTOCOL, ofp.OFPMC_ADD, unit | ofp.OFPMF_BURST, number, [band])


def delete_meter(number: int) -> Any:
    """The rules that use it go too."""
    return parser.OFPMeterMod(PROTOCOL, ofp.OFPMC_DELETE, 0, number)


def barrier() -> Any:
    return parser.OFPBarrierRequest(PROTOCOL)


def _outputs(ports: tuple[int, ...]) -> list[Any]:
    return [parser.OFPActionOutput(port, ofp.OFPCML_NO_BUFFER) for port in ports]
