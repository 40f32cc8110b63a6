"""Ask a host whether it is there, in a way that its own kernel answers."""

import struct

from dpkt import icmp6, ip6

from sdn_guard.core.identities import ICMPV6, is_ipv6
from sdn_guard.core.network.headers import ARP_FOR_IPV4
from sdn_guard.core.network.packet_classes import ARP, ARP_REQUEST, IPV6

OUR_MAC = bytes.fromhex("025d9a400001")  # locally administered
_OUR_LINK_LOCAL = bytes.fromhex("fe80 0000 0000 0000 005d 9aff fe40 0001")
_SOLICITATION, _SOURCE_LINK_OPTION = 135, b"\1\1"


def host_probe(mac: bytes, address: bytes, vlan_tag: bytes) -> bytes:
    """A unicast ARP probe or neighbour solicitation, whose answer comes back to OUR_MAC."""
    if is_ipv6(address):
        body = bytes(4) + address + _SOURCE_LINK_OPTION + OUR_MAC
        message = icmp6.ICMP6(type=_SOLICITATION, data=body)
        ends = {"src": _OUR_LINK_LOCAL, "dst": address}
        packet = ip6.IP6(**ends, nxt=ICMPV6, hlim=255, plen=len(message), data=message)
        return mac + OUR_MAC + vlan_tag + struct.pack("!H", IPV6) + bytes(packet)
    header = struct.pack("!H", ARP) + ARP_FOR_IPV4 + struct.pack("!H", ARP_REQUEST)
    return mac + OUR_MAC + vlan_tag + header + OUR_MAC + bytes(4) + bytes(6) + address
