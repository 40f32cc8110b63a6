"""The rules that admit, forward and report frames."""

from collections.abc import Iterator
from typing import Any

from sdn_guard.core.commands import (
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
        yield add(Table.FORWARD, 0, {}, hand_on, goto(Table.PACKET_IN))
        # The network has its own answer to loops, so no port is closed while it is probed.
        yield add(Table.ADMIT, 0, {}, goto(Table.FORWARD))
    for (ethertype, protocol), match in matches.SPECIAL.items():
        reasons = _UNCOUNTED | Reason.SIGNAL * (protocol in ICMP_ERRORS)
        special = {"eth_type": ethertype, **match}
        yield add(Table.COUNT, pipeline.SPECIAL_PRIORITY, special, mark(reasons), goto(Table.GUARD))
    for family in matches.FAMILIES:
        yield add(Table.COUNT, 1, {"eth_type": family}, mark(_UNCOUNTED), goto(Table.GUARD))
    yield add(Table.COUNT, 0, {}, goto(Table.GUARD))
    yield add(Table.GUARD, 0, {}, goto(Table.FORWARD))
    yield add(Table.PACKET_IN, 10, {"metadata": 0})
    # Where a switch refuses the ports' meters, and with them their rules, this serves instead.
    yield add(Table.PACKET_IN, 1, {}, output(ofp.OFPP_CONTROLLER))


def refresh() -> Any:
    """Any change of rule makes Open vSwitch collect its datapath's counters."""
    return add(Table.GUARD, 1, {"metadata": _NO_SUCH_METADATA}, goto(Table.FORWARD))


def port_rules(number: int, role: Role) -> Iterator[Any]:
    here = {"in_port": number}
    if role is Role.EDGE:
        marked = cookie(Kind.BASE, Base.EDGE_PORT)
        yield add(Table.ADMIT, 10, here, mark(Reason.NEW_HOST), goto(Table.COUNT), cookie=marked)
    elif role is Role.LINK:
        marked = cookie(Kind.BASE, Base.LINK_PORT)
        yield add(Table.ADMIT, 10, here, goto(Table.FORWARD), cookie=marked)
    else:
        yield delete(ofp.OFPTT_ALL, here)
        for slot in range(pipeline.METERS_PER_PORT):
            yield delete_meter(pipeline.meter_id(number, slot))
    if role is not Role.PROBING:
        return
    for slot, reason in enumerate((*pipeline.METERED_APART, 0)):
        meter = pipeline.meter_id(number, slot)
        yield add_meter(meter, ofp.OFPMF_PKTPS, PACKET_IN_RATE, PACKET_IN_BURST)
        match = {**here, "metadata": (reason, reason)} if reason else here
        to_us = parser.OFPInstructionMeter(meter), output(ofp.OFPP_CONTROLLER)
        yield add(Table.PACKET_IN, 9 - slot, match, *to_us)
    for ours in ({"eth_type": LLDP, "eth_src": OUR_MAC.hex(":")}, {"eth_dst": OUR_MAC.hex(":")}):
        yield add(Table.ADMIT, 30, here | ours, mark(Reason.SIGNAL), goto(Table.PACKET_IN))


def flooding_rules(command: SetFlooding) -> Iterator[Any]:
    spare = cookie(Kind.BASE, Base.SPARE_LINK)
    yield delete(Table.FORWARD, {}, spare, pipeline.WHOLE_MASK)
    for number in sorted(command.spare_links):
        yield add(Table.FORWARD, 10, {"in_port": number}, cookie=spare)
    yield add(Table.FORWARD, 0, {}, output(*sorted(command.ports)), goto(Table.PACKET_IN))


def host_rule(command: SetHost) -> Any:
    match = {"in_port": command.port.number, "eth_src": command.mac.hex(":")}
    if not command.known:
        return delete(Table.ADMIT, match)
    return add(Table.ADMIT, 20, match, goto(Table.COUNT), cookie=cookie(Kind.BASE, Base.HOST))


def route_rule(command: SetRoute) -> Any:
    match = {"eth_dst": command.mac.hex(":")}
    if command.out_port is None:
        return delete(Table.FORWARD, match)
    return add(Table.FORWARD, 20, match, output(command.out_port), goto(Table.PACKET_IN))
