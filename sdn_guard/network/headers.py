"""Read the headers of a reported frame, and never its payload.

The flow named here must be the one that Open vSwitch would match, or its count entry would
never be hit. Anything cut short or odd is simply not a flow.
"""

from typing import NamedTuple

from sdn_guard.identities import ICMP, ICMP_ERRORS, ICMPV6, TCP, Direction, Special

ETHERNET_BYTES = 14
IPV4, IPV6 = 0x0800, 0x86DD
SPECIAL_ICMP = {  # by family, protocol and type
    (IPV4, ICMP, 3): Special.UNREACHABLE,
    (IPV6, ICMPV6, 1): Special.UNREACHABLE,
    (IPV6, ICMPV6, 4): Special.BAD_HEADER,
    (IPV6, ICMPV6, 135): Special.SOLICITATION,
}
SYN, RST, ACK = 0x02, 0x04, 0x10
_VLAN_TAGS = (0x8100, 0x88A8)
_FRAGMENT, _AUTHENTICATION = 44, 51
_EXTENSION_HEADERS = (0, 43, 60, _FRAGMENT, _AUTHENTICATION)
_ICMP_HEADER_BYTES, _TCP_HEADER_BYTES = 8, 20


class Headers(NamedTuple):
    destination_mac: bytes
    source_mac: bytes
    ethertype: int
    direction: Direction | None
    refused: Direction | None  # the traffic that an ICMP error quotes


def read_headers(frame: bytes) -> Headers | None:
    if len(frame) < ETHERNET_BYTES:
        return None
    ethertype, start = _u16(frame, 12), ETHERNET_BYTES
    if ethertype in _VLAN_TAGS:  # Open vSwitch looks past one tag by default
        ethertype, start = _u16(frame, 16), start + 4
    direction, transport = _read_ip(ethertype, frame[start:])
    refused = None
    if direction:
        direction = direction._replace(protocol=_refine(ethertype, direction.protocol, transport))
    if direction and direction.protocol in ICMP_ERRORS:
        quoted, _ = _read_ip(ethertype, transport[_ICMP_HEADER_BYTES:])
        if quoted and quoted.source == direction.destination:
            refused = quoted
    return Headers(frame[:6], frame[6:12], ethertype, direction, refused)


def _refine(ethertype: int, protocol: int, transport: bytes) -> int:
    # The switch takes the fields of a cut-short header to be zero.
    if protocol == TCP:
        flags = transport[13] if len(transport) >= _TCP_HEADER_BYTES else 0
        return TCP if flags & (SYN | RST | ACK) else Special.ODD_TCP
    if len(transport) >= _ICMP_HEADER_BYTES:
        return SPECIAL_ICMP.get((ethertype, protocol, transport[0]), protocol)
    return protocol


def _u16(data: bytes, offset: int) -> int:
    return int.from_bytes(data[offset : offset + 2], "big")


def _read_ip(ethertype: int, packet: bytes) -> tuple[Direction | None, bytes]:
    """The packet's direction, and what follows its IP headers."""
    if ethertype == IPV4 and len(packet) >= 20 and packet[0] & 0xF >= 5:
        is_later_fragment = _u16(packet, 6) & 0x1FFF
        protocol = Special.FRAGMENT if is_later_fragment else packet[9]
        return Direction(packet[12:16], packet[16:20], protocol), packet[(packet[0] & 0xF) * 4 :]
    if ethertype == IPV6 and len(packet) >= 40:
        return _read_ipv6(packet)
    return None, b""


def _read_ipv6(packet: bytes) -> tuple[Direction | None, bytes]:
    protocol, offset = packet[6], 40
    while protocol in _EXTENSION_HEADERS:
        if len(packet) < offset + 8:
            return None, b""
        if protocol == _FRAGMENT:
            if _u16(packet, offset + 2) & 0xFFF8:
                protocol = Special.FRAGMENT
                break
            length = 8
        elif protocol == _AUTHENTICATION:
            length = (packet[offset + 1] + 2) * 4
        else:
            length = (packet[offset + 1] + 1) * 8
        protocol, offset = packet[offset], offset + length
    return Direction(packet[8:24], packet[24:40], protocol), packet[offset:]
