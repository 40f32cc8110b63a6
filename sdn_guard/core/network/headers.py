"""Read the headers of a reported frame, and never its payload.

The flow named here must be the one that Open vSwitch would match, or its count entry would
never be hit. Anything cut short or odd is simply not a flow.
"""

from typing import NamedTuple

from sdn_guard.core.identities import (
    ICMP,
    ICMP_ERRORS,
    ICMPV6,
    RESOLUTION,
    TCP,
    UDP,
    Counter,
    Direction,
    Signature,
    Special,
    any_like,
)

ETHERNET_BYTES = 14
IPV4, IPV6, ARP = 0x0800, 0x86DD, 0x0806
ARP_FOR_IPV4, ARP_REQUEST = bytes.fromhex("0001 0800 06 04"), 1
ECHO_REQUEST = {ICMP: 8, ICMPV6: 128}
SPECIAL_ICMP = {  # by family, protocol and type
    (IPV4, ICMP, 3): Special.UNREACHABLE,
    (IPV6, ICMPV6, 1): Special.UNREACHABLE,
    (IPV6, ICMPV6, 4): Special.BAD_HEADER,
    (IPV6, ICMPV6, 135): Special.SOLICITATION,
}
# By protocol, then type and code.
_UNKNOWN_PROTOCOL = {(ICMP, b"\3\2"), (ICMPV6, b"\4\1")}
_TOO_BIG = ICMP, b"\3\4"  # asks for smaller packets, and refuses none
FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
VLAN_TAGS = (0x8100, 0x88A8)
FRAGMENT_HEADER, AUTHENTICATION = 44, 51
EXTENSION_HEADERS = (0, 43, 60, FRAGMENT_HEADER, AUTHENTICATION)
_ICMP_HEADER_BYTES, _TCP_HEADER_BYTES, _ARP_BYTES = 8, 20, 28
_TRANSPORT_BYTES = {
    TCP: _TCP_HEADER_BYTES,
    UDP: 8,
    ICMP: _ICMP_HEADER_BYTES,
    ICMPV6: _ICMP_HEADER_BYTES,
}


_PLAIN, _REQUEST = Signature(), Signature(Counter.REQUEST)


class Headers(NamedTuple):
    destination_mac: bytes
    source_mac: bytes
    vlan_tag: bytes
    ethertype: int
    direction: Direction | None = None
    signature: Signature = Signature()
    ttl: int | None = None
    length: int = ETHERNET_BYTES + 4 + _ARP_BYTES  # of the headers: any payload comes after
    claim: bytes | None = None  # the address that an ARP or a solicitation gives as its sender's
    refused: Direction | None = None  # the traffic that an ICMP error quotes
    refused_port: int | None = None  # and the port that it was for
    refuses_protocol: bool = False


def read_headers(frame: bytes) -> Headers | None:
    if len(frame) < ETHERNET_BYTES:
        return None
    # Open vSwitch looks past one tag by default.
    tag = frame[12:16] if _u16(frame, 12) in VLAN_TAGS else b""
    ethertype, packet = _u16(frame, 12 + len(tag)), frame[ETHERNET_BYTES + len(tag) :]
    link = frame[:6], frame[6:12], tag, ethertype
    group_request = _REQUEST if frame[0] & 1 else _PLAIN

    if ethertype == ARP and len(packet) >= _ARP_BYTES and packet.startswith(ARP_FOR_IPV4):
        sender, wanted = packet[14:18], packet[24:28]
        signature = group_request if _u16(packet, 6) == ARP_REQUEST else _PLAIN
        direction = Direction(sender, any_like(sender), Special.ARP)
        return Headers(*link, direction, signature, claim=sender if any(sender) else wanted)

    ends, transport = _read_ip(ethertype, packet)
    if ends is None:
        return Headers(*link)
    source, destination, carried = ends
    protocol = _refine(ethertype, carried, transport)
    if protocol in RESOLUTION:
        # Checking for a duplicate, a host names its new address and sends from none.
        claim = source if any(source) or len(transport) < 24 else transport[8:24]
        direction = Direction(source, any_like(source), protocol)
        return Headers(*link, direction, group_request, claim=claim, length=len(frame))
    headers = Headers(
        *link,
        ends if protocol == carried else Direction(source, destination, protocol),
        _signature(protocol, transport),
        packet[8 if ethertype == IPV4 else 7],
        len(frame) - len(transport) + _TRANSPORT_BYTES.get(carried, 0),
    )
    if protocol not in ICMP_ERRORS or (error := (carried, transport[:2])) == _TOO_BIG:
        return headers
    quoted, its_transport = _read_ip(ethertype, transport[_ICMP_HEADER_BYTES:])
    if not (quoted and quoted.source == destination):
        return headers
    return headers._replace(
        refused=quoted,
        refused_port=_signature(quoted.protocol, its_transport).destination_port,
        refuses_protocol=error in _UNKNOWN_PROTOCOL,
    )


def _refine(ethertype: int, protocol: int, transport: bytes) -> int:
    # The switch takes the fields of a cut-short header to be zero.
    if protocol == TCP:
        return TCP if _tcp_flags(transport) & (SYN | RST | ACK) else Special.ODD_TCP
    if len(transport) >= _ICMP_HEADER_BYTES:
        return SPECIAL_ICMP.get((ethertype, protocol, transport[0]), protocol)
    return protocol


def _signature(protocol: int, transport: bytes) -> Signature:
    if protocol in ECHO_REQUEST and transport[:1] == bytes([ECHO_REQUEST[protocol]]):
        return _REQUEST
    if protocol not in (TCP, UDP, Special.ODD_TCP) or len(transport) < 4:
        return _PLAIN
    counter, flags = Counter.PLAIN, _tcp_flags(transport) if protocol == TCP else 0
    if flags & SYN:
        counter = Counter.ACCEPT if flags & ACK else Counter.REQUEST
    elif flags & (RST | ACK) == RST:
        counter = Counter.RESET
    return Signature(counter, _u16(transport, 0), _u16(transport, 2))


def _tcp_flags(transport: bytes) -> int:
    return transport[13] if len(transport) >= _TCP_HEADER_BYTES else 0


def _u16(data: bytes, offset: int) -> int:
    return data[offset] << 8 | data[offset + 1] if offset + 1 < len(data) else 0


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
    while protocol in EXTENSION_HEADERS:
        if len(packet) < offset + 8:
            return None, b""
        if protocol == FRAGMENT_HEADER:
            if _u16(packet, offset + 2) & 0xFFF8:
                protocol = Special.FRAGMENT
                break
            length = 8
        elif protocol == AUTHENTICATION:
            length = (packet[offset + 1] + 2) * 4
        else:
            length = (packet[offset + 1] + 1) * 8
        protocol, offset = packet[offset], offset + length
    return Direction(packet[8:24], packet[24:40], protocol), packet[offset:]
