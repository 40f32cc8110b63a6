"""The entries that admit frames, forward them, and send packet-ins."""

from collections.abc import Iterator
from typing import Any

from sdn_guard.core.commands import (
    ANSWER_BURST,
    ANSWER_RATE,
    PACKET_IN_BURST,
    PACKET_IN_RATE,
    Role,
    SetFlooding,
    SetHost,
    SetRoute,
)
from sdn_guard.core.identities import ICMP_ERRORS
from sdn_guard.core.network.host_probes import OUR_MAC
from sdn_guard.core.network.lldp import LLDP
from sdn_guard.core.network.packet_classes import FAMILIES
from sdn_guard.openflow import matches, pipeline
from sdn_guard.openflow.framework import PROTOCOL, ofp, parser
from sdn_guard.openflow.messages import (
    add,
    add_meter,
    barrier,
    delete,
    delete_meter,
    goto,
    mark,
    output,
    resubmit,
)
from sdn_guard.openflow.pipeline import Base, Kind, Reason, Table, cookie

_FRAGMENTS_NX_MATCH = 3  # lets a first fragment match on its ports and ICMP type
_NO_SUCH_METADATA = 1 << 63
_UNCOUNTED = Reason.UNCOUNTED | Reason.EVEN_IF_DROPPED


def empty_pipeline(forwarding: str | int) -> Iterator[Any]:
    yield parser.OFPSetConfig(PROTOCOL, _FRAGMENTS_NX_MATCH, ofp.OFPCML_NO_BUFFER)
    for kind in (Kind.BASE, Kind.COUNT):
        yield delete(ofp.OFPTT_ALL, {}, cookie(kind))
    yield barrier()
    if forwarding != "own":
        hand_on = resubmit(forwarding) if isinstance(forwarding, int) else output(ofp.OFPP_NORMAL)
        yield add(pipeline.FORWARD_DEFAULT, {}, hand_on, goto(Table.PACKET_IN))
        # The network has its own answer to loops, so no port is closed while it is probed.
        yield add(pipeline.ADMIT_UNPROBED, {}, goto(Table.FORWARD))
    for (ethertype, protocol), match in matches.SPECIAL.items():
        reasons = _UNCOUNTED | Reason.SIGNAL if protocol in ICMP_ERRORS else _UNCOUNTED
        special = {"eth_type": ethertype, **match}
        yield add(pipeline.COUNT_NEW_SPECIAL, special, mark(reasons), goto(Table.GUARD))
    for family in FAMILIES:
        yield add(
            pipeline.COUNT_NEW_FLOW, {"eth_type": family}, mark(_UNCOUNTED), goto(Table.GUARD)
        )
    yield add(pipeline.COUNT_NEW_FRAME, {}, mark(_UNCOUNTED | Reason.NOT_IP), goto(Table.GUARD))
    yield add(pipeline.GUARD_PASS, {}, goto(Table.FORWARD))
    for marks in (0, Reason.NOT_IP):
        yield add(pipeline.PACKET_IN_UNWANTED, {"metadata": marks})
    yield add(pipeline.PACKET_IN_NO_ANSWER, {"metadata": Reason.ANSWER})
    yield add(pipeline.PACKET_IN_UNMETERED, {}, output(ofp.OFPP_CONTROLLER))


def refresh() -> Any:
    """Any change of entry makes Open vSwitch collect its datapath's counters."""
    return add(pipeline.GUARD_REFRESH, {"metadata": _NO_SUCH_METADATA}, goto(Table.FORWARD))


def port_entries(number: int, role: Role) -> Iterator[Any]:
    here = {"in_port": number}
    if role is Role.EDGE:
        marked = cookie(Kind.BASE, Base.EDGE_PORT)
        yield add(
            pipeline.ADMIT_BY_ROLE, here, mark(Reason.NEW_HOST), goto(Table.COUNT), cookie=marked
        )
    elif role is Role.LINK:
        marked = cookie(Kind.BASE, Base.LINK_PORT)
        yield add(pipeline.ADMIT_BY_ROLE, here, goto(Table.FORWARD), cookie=marked)
    else:
        yield delete(ofp.OFPTT_ALL, here)
        for slot in range(pipeline.METERS_PER_PORT):
            yield delete_meter(pipeline.meter_id(number, slot))
    if role is not Role.PROBING:
        return
    for slot, (reason, priority) in enumerate(pipeline.PACKET_IN_METERS.items()):
        meter = pipeline.meter_id(number, slot)
        yield add_meter(meter, ofp.OFPMF_PKTPS, PACKET_IN_RATE, PACKET_IN_BURST)
        match = {**here, "metadata": (reason, reason)} if reason else here
        to_us = parser.OFPInstructionMeter(meter), output(ofp.OFPP_CONTROLLER)
        yield add(priority, match, *to_us)
    meter = pipeline.meter_id(number, pipeline.ANSWER_SLOT)
    yield add_meter(meter, ofp.OFPMF_PKTPS, ANSWER_RATE, ANSWER_BURST)
    to_us = parser.OFPInstructionMeter(meter), output(ofp.OFPP_CONTROLLER)
    yield add(pipeline.PACKET_IN_ANSWER, {**here, "metadata": Reason.ANSWER}, *to_us)
    for ours in ({"eth_type": LLDP, "eth_src": OUR_MAC.hex(":")}, {"eth_dst": OUR_MAC.hex(":")}):
        yield add(pipeline.ADMIT_PROBE, here | ours, mark(Reason.SIGNAL), goto(Table.PACKET_IN))


def flooding_entries(command: SetFlooding) -> Iterator[Any]:
    spare = cookie(Kind.BASE, Base.SPARE_LINK)
    yield delete(Table.FORWARD, {}, spare, pipeline.WHOLE_MASK)
    for number in sorted(command.spare_links):
        yield add(pipeline.FORWARD_SPARE_LINK, {"in_port": number}, cookie=spare)
    yield add(pipeline.FORWARD_DEFAULT, {}, output(*sorted(command.ports)), goto(Table.PACKET_IN))


def host_entry(command: SetHost) -> Any:
    match = {"in_port": command.port.number, "eth_src": command.mac.hex(":")}
    if not command.known:
        return delete(Table.ADMIT, match)
    marked = cookie(Kind.BASE, Base.HOST)
    return add(pipeline.ADMIT_KNOWN_HOST, match, goto(Table.COUNT), cookie=marked)


def route_entry(command: SetRoute) -> Any:
    match = {"eth_dst": command.mac.hex(":")}
    if command.out_port is None:
        return delete(Table.FORWARD, match)
    return add(pipeline.FORWARD_ROUTE, match, output(command.out_port), goto(Table.PACKET_IN))
