"""Read the headers of a packet-in's frame, and never its payload.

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
    TCP_BYTES,
    UDP,
    Direction,
    Signature,
    Special,
    any_like,
)
from sdn_guard.core.network.packet_classes import ARP, IPV4, IPV6, classify

ETHERNET_BYTES, IPV4_BYTES, IPV6_BYTES, ARP_BYTES = 14, 20, 40, 28
UDP_BYTES, ICMP_BYTES = 8, 8
ARP_FOR_IPV4 = bytes.fromhex("0001 0800 06 04")
VLAN_TAGS = (0x8100, 0x88A8)
FRAGMENT_HEADER, AUTHENTICATION = 44, 51
EXTENSION_HEADERS = (0, 43, 60, FRAGMENT_HEADER, AUTHENTICATION)
_TRANSPORT_BYTES = {TCP: TCP_BYTES, UDP: UDP_BYTES, ICMP: ICMP_BYTES, ICMPV6: ICMP_BYTES}
# By protocol, then type and code.
_UNKNOWN_PROTOCOL = {(ICMP, b"\3\2"), (ICMPV6, b"\4\1")}
_TOO_BIG = ICMP, b"\3\4"  # asks for smaller packets, and refuses none


class Headers(NamedTuple):
    """What one frame says of itself. `direction` is None if it belongs to no flow."""

    destination_mac: bytes
    source_mac: bytes
    vlan_tag: bytes
    ethertype: int
    direction: Direction | None = None
    signature: Signature = Signature()
    ttl: int | None = None
    length: int = ETHERNET_BYTES + 4 + ARP_BYTES  # of the headers: any payload comes after
    claim: bytes | None = None  # the address that an ARP or a solicitation gives as its sender's
    sought: bytes = b""  # and the address that it asks for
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
    is_to_a_group = frame[0] & 1

    if ethertype == ARP and len(packet) >= ARP_BYTES and packet.startswith(ARP_FOR_IPV4):
        sender, wanted = packet[14:18], packet[24:28]
        protocol, counter = classify(ARP, 0, False, 0, 0, _u16(packet, 6), is_to_a_group)
        direction, signature = Direction(sender, any_like(sender), protocol), Signature(counter)
        claim = sender if any(sender) else wanted
        return Headers(*link, direction, signature, claim=claim, sought=wanted)

    ends, transport = _read_ip(ethertype, packet)
    if ends is None:
        return Headers(*link)
    source, destination, carried = ends
    # The switch takes the fields of a cut-short header to be zero.
    icmp_type = transport[0] if carried in (ICMP, ICMPV6) and len(transport) >= ICMP_BYTES else 0
    tcp_flags = transport[13] if carried == TCP and len(transport) >= TCP_BYTES else 0
    is_later = carried == Special.FRAGMENT
    protocol, counter = classify(
        ethertype, carried, is_later, icmp_type, tcp_flags, 0, is_to_a_group
    )
    if protocol in RESOLUTION:
        # Checking for a duplicate, a host names its new address and sends from none.
        claim = source if any(source) or len(transport) < 24 else transport[8:24]
        direction = Direction(source, any_like(source), protocol)
        return Headers(
            *link,
            direction,
            Signature(counter),
            claim=claim,
            sought=transport[8:24],
            length=len(frame),
        )
    headers = Headers(
        *link,
        ends if protocol == carried else Direction(source, destination, protocol),
        Signature(counter, *_ports(carried, transport)),
        packet[8 if ethertype == IPV4 else 7],
        len(frame) - len(transport) + _TRANSPORT_BYTES.get(carried, 0),
    )
    if protocol not in ICMP_ERRORS or (error := (carried, transport[:2])) == _TOO_BIG:
        return headers
    quoted, its_transport = _read_ip(ethertype, transport[ICMP_BYTES:])
    if not (quoted and quoted.source == destination):
        return headers
    return headers._replace(
        refused=quoted,
        refused_port=_ports(quoted.protocol, its_transport)[1],
        refuses_protocol=error in _UNKNOWN_PROTOCOL,
    )


def _ports(protocol: int, transport: bytes) -> tuple[int | None, int | None]:
    if protocol not in (TCP, UDP) or len(transport) < 4:
        return None, None
    return _u16(transport, 0), _u16(transport, 2)


def _u16(data: bytes, offset: int) -> int:
    return data[offset] << 8 | data[offset + 1] if offset + 1 < len(data) else 0


def _read_ip(ethertype: int, packet: bytes) -> tuple[Direction | None, bytes]:
    """The packet's direction, and what follows its IP headers."""
    if ethertype == IPV4 and len(packet) >= IPV4_BYTES and packet[0] & 0xF >= 5:
        is_later_fragment = _u16(packet, 6) & 0x1FFF
        protocol = Special.FRAGMENT if is_later_fragment else packet[9]
        return Direction(packet[12:16], packet[16:20], protocol), packet[(packet[0] & 0xF) * 4 :]
    if ethertype == IPV6 and len(packet) >= IPV6_BYTES:
        return _read_ipv6(packet)
    return None, b""


def _read_ipv6(packet: bytes) -> tuple[Direction | None, bytes]:
    protocol, offset = packet[6], IPV6_BYTES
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
