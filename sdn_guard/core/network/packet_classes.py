"""The one table that says which flow and which Counter a packet belongs to.

The header reader, `scan` and the matches that are sent to switches are all derived from it.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from sdn_guard.core.arrays import Ints
from sdn_guard.core.identities import ICMP, ICMPV6, TCP, Counter, Special

IPV4, IPV6, ARP = 0x0800, 0x86DD, 0x0806
FAMILIES = (IPV4, IPV6)
FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
ARP_REQUEST = 1
EXACT = -1  # a mask with every bit set


class Facts(NamedTuple):
    """The fields that decide a class: numbers for one packet, or arrays for many.

    As in a switch, a field is 0 where the packet lacks it, or its header is cut short.
    """

    ethertype: Any
    ip_proto: Any = 0
    is_later_fragment: Any = 0
    icmp_type: Any = 0
    tcp_flags: Any = 0
    arp_op: Any = 0
    is_to_a_group: Any = 0  # by its destination MAC address


class Masked(NamedTuple):
    value: int
    mask: int = EXACT


Requirements = dict[str, Masked]  # by the name of a field of Facts


def _icmp(protocol: int, icmp_type: int) -> Requirements:
    return {"ip_proto": Masked(protocol), "icmp_type": Masked(icmp_type)}


_ODD_TCP = {
    "ip_proto": Masked(TCP),
    "tcp_flags": Masked(0, SYN | ACK | RST),
    "is_later_fragment": Masked(0),
}
_TO_A_GROUP = {"is_to_a_group": Masked(1)}
_TCP_COUNTERS = {
    Counter.REQUEST: {"tcp_flags": Masked(SYN, SYN | ACK)},
    Counter.ACCEPT: {"tcp_flags": Masked(SYN | ACK, SYN | ACK)},
    Counter.RESET: {"tcp_flags": Masked(RST, RST | SYN | ACK)},
    Counter.CLOSE: {"tcp_flags": Masked(FIN | ACK, FIN | ACK | SYN)},
}

# By Ethernet type: the packets that form flows of their own. Others go by their IP protocol.
SPECIALS: dict[tuple[int, int], Requirements] = {
    **{(family, Special.FRAGMENT): {"is_later_fragment": Masked(1)} for family in FAMILIES},
    **{(family, Special.ODD_TCP): _ODD_TCP for family in FAMILIES},
    (IPV4, Special.UNREACHABLE): _icmp(ICMP, 3),
    (IPV4, Special.TIMESTAMP): _icmp(ICMP, 13),
    (IPV6, Special.UNREACHABLE): _icmp(ICMPV6, 1),
    (IPV6, Special.BAD_HEADER): _icmp(ICMPV6, 4),
    (IPV6, Special.SOLICITATION): _icmp(ICMPV6, 135),
    (ARP, Special.ARP): {},
}
# By Ethernet type and a flow's protocol: the packets that it counts apart. The rest are PLAIN.
COUNTERS: dict[tuple[int, int], dict[Counter, Requirements]] = {
    **{(family, TCP): _TCP_COUNTERS for family in FAMILIES},
    (IPV4, ICMP): {Counter.REQUEST: {"icmp_type": Masked(8)}},
    (IPV6, ICMPV6): {Counter.REQUEST: {"icmp_type": Masked(128)}},
    (IPV6, Special.SOLICITATION): {Counter.REQUEST: _TO_A_GROUP},
    (ARP, Special.ARP): {Counter.REQUEST: {"arp_op": Masked(ARP_REQUEST), **_TO_A_GROUP}},
}


def classify_many(facts: Facts) -> tuple[Ints, Ints]:
    """Each packet's protocol, which may be a Special, and its Counter."""
    protocols = np.array(facts.ip_proto, np.int64)
    counters = np.zeros_like(protocols)
    for (ethertype, special), requirements in SPECIALS.items():
        protocols[_meet(facts, ethertype, requirements)] = special
    for (ethertype, protocol), apart in COUNTERS.items():
        for counter, requirements in apart.items():
            counters[_meet(facts, ethertype, requirements) & (protocols == protocol)] = counter
    return protocols, counters


@lru_cache(maxsize=16384)
def classify(*fields: int) -> tuple[int, Counter]:
    """The same for one packet, given the fields of its Facts in order."""
    protocol, counter = classify_many(Facts(*fields))
    return int(protocol), Counter(int(counter))


def _meet(facts: Facts, ethertype: int, requirements: Requirements) -> Any:
    are_met = facts.ethertype == ethertype
    for name, (value, mask) in requirements.items():
        field = getattr(facts, name)
        are_met &= (field if mask == EXACT else field & mask) == value
    return are_met
