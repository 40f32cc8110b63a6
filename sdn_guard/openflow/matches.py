"""Flows and rules as OpenFlow match fields, and back. network/headers.py must agree."""

from ipaddress import IPv4Network, IPv6Network, ip_address
from typing import Any

from sdn_guard.core.identities import (
    ANY_V4,
    ANY_V6,
    ICMP,
    ICMPV6,
    TCP,
    UDP,
    Counter,
    Flow,
    Port,
    Rule,
    Signature,
    Special,
    is_any,
    is_ipv6,
)
from sdn_guard.core.network.headers import (
    ACK,
    ARP,
    ARP_REQUEST,
    ECHO_REQUEST,
    FIN,
    IPV4,
    IPV6,
    RST,
    SPECIAL_ICMP,
    SYN,
)
from sdn_guard.openflow.pipeline import Reason

Match = dict[str, Any]

FAMILIES = (IPV4, IPV6)
_ADDRESS_FIELDS = {
    IPV4: ("ipv4_src", "ipv4_dst"),
    IPV6: ("ipv6_src", "ipv6_dst"),
    ARP: ("arp_spa", "arp_tpa"),
}
_PORT_FIELDS = {TCP: ("tcp_src", "tcp_dst"), UDP: ("udp_src", "udp_dst")}
_ICMP_TYPE_FIELD = {ICMP: "icmpv4_type", ICMPV6: "icmpv6_type"}
_IS_FRAGMENT, _IS_LATER = 1, 2
_LATER_FRAGMENT: Match = {"ip_frag": (_IS_FRAGMENT | _IS_LATER,) * 2}
_ODD_TCP: Match = {"ip_proto": TCP, "tcp_flags": (0, SYN | ACK | RST), "ip_frag": (0, _IS_LATER)}
_TO_A_GROUP: Match = {"eth_dst": ("01:00:00:00:00:00",) * 2}
_TCP_COUNTERS: dict[Counter, Match] = {
    Counter.REQUEST: {"tcp_flags": (SYN, SYN | ACK)},
    Counter.ACCEPT: {"tcp_flags": (SYN | ACK, SYN | ACK)},
    Counter.RESET: {"tcp_flags": (RST, RST | SYN | ACK)},
    Counter.CLOSE: {"tcp_flags": (FIN | ACK, FIN | ACK | SYN)},
}

# Both by Ethernet type and protocol.
SPECIAL: dict[tuple[int, int], Match] = {
    **{(family, Special.FRAGMENT): _LATER_FRAGMENT for family in FAMILIES},
    **{(family, Special.ODD_TCP): _ODD_TCP for family in FAMILIES},
    **{
        (family, special): {"ip_proto": protocol, _ICMP_TYPE_FIELD[protocol]: icmp_type}
        for (family, protocol, icmp_type), special in SPECIAL_ICMP.items()
    },
    (ARP, Special.ARP): {},
}
_COUNTED_APART: dict[tuple[int, int], dict[Counter, Match]] = {
    **{(family, TCP): _TCP_COUNTERS for family in FAMILIES},
    **{
        (family, icmp): {Counter.REQUEST: {_ICMP_TYPE_FIELD[icmp]: ECHO_REQUEST[icmp]}}
        for family, icmp in ((IPV4, ICMP), (IPV6, ICMPV6))
    },
    (IPV6, Special.SOLICITATION): {Counter.REQUEST: _TO_A_GROUP},
    (ARP, Special.ARP): {Counter.REQUEST: {"arp_op": ARP_REQUEST, **_TO_A_GROUP}},
}


def of_counters(flow: Flow) -> dict[Counter, Match]:
    """The match of each entry that counts a flow. PLAIN takes what the others leave."""
    whole = _whole(flow.port, *flow.direction)
    apart = _COUNTED_APART.get((whole["eth_type"], flow.direction.protocol), {})
    return {Counter.PLAIN: whole, **{counter: whole | match for counter, match in apart.items()}}


def counters_of(protocol: int) -> set[Counter]:
    """Those that a flow of this protocol has entries for, in either family."""
    apart = (counters for (_, each), counters in _COUNTED_APART.items() if each == protocol)
    return {Counter.PLAIN}.union(*apart)


def of_rule(rule: Rule) -> Match:
    match = _whole(rule.port, rule.source, rule.destination, rule.protocol)
    counter, *ports = rule.signature
    if rule.protocol is not None:
        match |= _COUNTED_APART.get((match["eth_type"], rule.protocol), {}).get(counter, {})
    fields = _PORT_FIELDS.get(match.get("ip_proto", 0), ())
    match |= {name: port for name, port in zip(fields, ports, strict=False) if port is not None}
    if is_any(rule.source):
        match["metadata"] = (Reason.UNTRACKED, Reason.UNTRACKED)
    return match


def from_network(network: IPv4Network | IPv6Network) -> list[Match]:
    masked = str(network.network_address), str(network.netmask)
    kinds = (IPV4, ARP) if network.version == 4 else (IPV6,)
    return [{"eth_type": kind, _ADDRESS_FIELDS[kind][0]: masked} for kind in kinds]


def to_rule(switch: int, match: Match) -> Rule:
    """Undo of_rule, or of_counters. Raises KeyError or ValueError for any other match."""
    ethertype = match["eth_type"]
    anyone = ANY_V6 if ethertype == IPV6 else ANY_V4
    source, destination = (
        ip_address(match[name]).packed if name in match else anyone
        for name in _ADDRESS_FIELDS[ethertype]
    )
    protocol = match.get("ip_proto")
    for (family, special), fields in SPECIAL.items():
        if family == ethertype and fields.items() <= match.items():
            protocol = special
    apart = _COUNTED_APART.get((ethertype, protocol or 0), {})
    counter = next(
        (c for c, fields in apart.items() if fields.items() <= match.items()), Counter.PLAIN
    )
    ports = (match.get(name) for name in _PORT_FIELDS.get(match.get("ip_proto", 0), ()))
    port = Port(switch, match["in_port"])
    return Rule(port, source, destination, protocol, Signature(counter, *ports))


def _whole(port: Port, source: bytes, destination: bytes, protocol: int | None) -> Match:
    ethertype = ARP if protocol == Special.ARP else IPV6 if is_ipv6(source) else IPV4
    match: Match = {"in_port": port.number, "eth_type": ethertype}
    for name, address in zip(_ADDRESS_FIELDS[ethertype], (source, destination), strict=True):
        if not is_any(address):
            match[name] = str(ip_address(address))
    if protocol is not None:
        match |= SPECIAL.get((ethertype, protocol), {"ip_proto": protocol})
    return match
