"""Which packets belong to a flow, as OpenFlow match fields. network/headers.py must agree."""

from ipaddress import ip_address
from typing import Any

from sdn_guard.identities import ICMP, ICMPV6, TCP, Counter, Flow, Special
from sdn_guard.network.headers import ACK, IPV4, IPV6, RST, SPECIAL_ICMP, SYN

Match = dict[str, Any]

FAMILIES = (IPV4, IPV6)
_ICMP_TYPE_FIELD = {ICMP: "icmpv4_type", ICMPV6: "icmpv6_type"}
_IS_FRAGMENT, _IS_LATER = 1, 2
_LATER_FRAGMENT: Match = {"ip_frag": (_IS_FRAGMENT | _IS_LATER,) * 2}
_ODD_TCP: Match = {"ip_proto": TCP, "tcp_flags": (0, SYN | ACK | RST), "ip_frag": (0, _IS_LATER)}
_TCP_COUNTERS: dict[Counter, Match] = {
    Counter.REQUEST: {"tcp_flags": (SYN, SYN | ACK)},
    Counter.ACCEPT: {"tcp_flags": (SYN | ACK, SYN | ACK)},
    Counter.RESET: {"tcp_flags": (RST, RST | SYN | ACK)},
}

# Both by family and protocol.
SPECIAL: dict[tuple[int, int], Match] = {
    **{(family, Special.FRAGMENT): _LATER_FRAGMENT for family in FAMILIES},
    **{(family, Special.ODD_TCP): _ODD_TCP for family in FAMILIES},
    **{
        (family, special): {"ip_proto": protocol, _ICMP_TYPE_FIELD[protocol]: icmp_type}
        for (family, protocol, icmp_type), special in SPECIAL_ICMP.items()
    },
}
_COUNTED_APART: dict[tuple[int, int], dict[Counter, Match]] = {
    **{(family, TCP): _TCP_COUNTERS for family in FAMILIES},
    (IPV4, ICMP): {Counter.REQUEST: {"icmpv4_type": 8}},
    (IPV6, ICMPV6): {Counter.REQUEST: {"icmpv6_type": 128}},
}


def address(side: str, packed: bytes) -> Match:
    family, field = (IPV4, "ipv4") if len(packed) == 4 else (IPV6, "ipv6")
    return {"eth_type": family, f"{field}_{side}": str(ip_address(packed))}


def counters(flow: Flow) -> dict[Counter, Match]:
    """The match of each entry that counts a flow. PLAIN takes what the others leave."""
    source, destination, protocol = flow.direction
    whole = {"in_port": flow.port.number, **address("src", source), **address("dst", destination)}
    kind = whole["eth_type"], protocol
    whole |= SPECIAL.get(kind, {"ip_proto": protocol})
    apart = {counter: whole | match for counter, match in _COUNTED_APART.get(kind, {}).items()}
    return {Counter.PLAIN: whole, **apart}
