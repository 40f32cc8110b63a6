"""The link headers and tunnels that lie before a packet. Each is read for many frames at once.

A layer is a number for what comes next in a frame. It is an Ethernet type, or one of the bases
below plus a link type, an IP protocol or a UDP port, or one of the names that follow them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from dpkt import pcap

from sdn_guard.core.arrays import Ints
from sdn_guard.core.identities import UDP
from sdn_guard.core.network.fields import Octets
from sdn_guard.core.network.headers import (
    ARP_BYTES,
    ARP_FOR_IPV4,
    ETHERNET_BYTES,
    IPV4_BYTES,
    IPV6_BYTES,
    UDP_BYTES,
    VLAN_TAGS,
)
from sdn_guard.core.network.packet_classes import ARP, ARP_REQUEST, IPV4, IPV6

LINK, PROTOCOL, PORT, _OTHER = (base << 16 for base in range(1, 5))
_LLC, _PAST_MPLS, _NFLOG_FIELD, _GTP_EXTENSION, _TZSP_TAG = range(_OTHER, _OTHER + 5)
# No header follows these. PAYLOAD is whatever an IP packet carries, if it is no tunnel.
PAYLOAD, NOT_IP, MALFORMED, CUT_SHORT, ENCRYPTED, AGGREGATED, TOO_DEEP, LAYERS = range(
    _OTHER + 5, _OTHER + 13
)
_ETHERNET, _PPP, _WIFI = LINK + pcap.DLT_EN10MB, LINK + pcap.DLT_PPP, LINK + pcap.DLT_IEEE802_11
_RAW_IP, _MPLS = LINK + 101, 0x8847
_LONGEST_802_3_FRAME = 1500
_COOKED_BROADCAST, _COOKED_OUTGOING = 1, 4


class Cursor:
    """A place in each of many frames."""

    def __init__(self, data: Octets, at: Ints, left: Ints, left_on_wire: Ints) -> None:
        self._data, self._at = data, at
        self.left, self.left_on_wire = left, left_on_wire  # bytes

    def number(self, offset: Any, width: int = 1, order: str = ">") -> Ints:
        """The number that lies so far on, or 0 where the frame ends before it does."""
        count = len(self._data) - width + 1
        at_every_byte: Any = np.ndarray(count, f"{order}u{width}", self._data.data, strides=(1,))
        values: Ints = at_every_byte[np.minimum(self._at + offset, count - 1)].astype(np.int64)
        values *= self.left >= offset + width
        return values

    def flag(self, offset: Any, mask: int) -> Any:
        return self.number(offset) & mask > 0

    def is_broadcast(self, offset: Any) -> Any:
        """Whether the MAC address there is all ones."""
        return (self.number(offset, 4) == 0xFFFFFFFF) & (self.number(offset + 4, 2) == 0xFFFF)


class Header(NamedTuple):
    """What a header says. Each field is one value for all frames, or a column."""

    following: Any  # the layer
    length: Any
    is_broadcast: Any = None
    vantage: Any = None  # differs between two sightings of one packet


def _type_or_length(field: Ints) -> Ints:
    return np.where(field <= _LONGEST_802_3_FRAME, _LLC, field)


def _ethernet(frame: Cursor) -> Header:
    return Header(_type_or_length(frame.number(12, 2)), ETHERNET_BYTES, frame.is_broadcast(0))


def _tag(frame: Cursor) -> Header:
    return Header(_type_or_length(frame.number(2, 2)), 4)


def _llc(frame: Cursor) -> Header:
    is_snap = (frame.number(0, 4) == 0xAAAA0300) & np.isin(frame.number(4, 2), (0, 0xF8))
    return Header(np.where(is_snap, frame.number(6, 2), NOT_IP), 8 * is_snap)


def _cooked(frame: Cursor, ethertype: Ints, kind: Ints, interface: Any, length: int) -> Header:
    # The header has no destination, and marks only the broadcasts that come in.
    asks_everyone = (ethertype == ARP) & (frame.number(length + 6, 2) == ARP_REQUEST)
    asks_everyone |= (ethertype == IPV4) & (frame.number(length + 16, 4) == 0xFFFFFFFF)
    is_broadcast = (kind == _COOKED_BROADCAST) | ((kind == _COOKED_OUTGOING) & asks_everyone)
    return Header(_type_or_length(ethertype), length, is_broadcast, interface << 8 | kind)


def _linux_cooked(frame: Cursor) -> Header:
    return _cooked(frame, frame.number(14, 2), frame.number(0, 2), 0, 16)


def _linux_cooked_2(frame: Cursor) -> Header:
    return _cooked(frame, frame.number(0, 2), frame.number(10), frame.number(4, 4), 20)


def _raw_ip(frame: Cursor) -> Header:
    version = frame.number(0) >> 4
    kinds = [version == 4, version == 6, _is_arp(frame), frame.left == 0]
    return Header(np.select(kinds, [IPV4, IPV6, ARP, CUT_SHORT], NOT_IP), 0)


def _nflog_field(frame: Cursor) -> Header:
    # Fields are in the byte order of the capturing host, which shows since their types are small.
    is_little = frame.number(3) == 0
    length, kind = (
        np.where(is_little, frame.number(at, 2, "<"), frame.number(at, 2)) for at in (0, 2)
    )
    is_payload, hook = kind == 9, frame.number(6) * (kind == 1)
    following = np.select([is_payload, length < 4], [_RAW_IP, CUT_SHORT], _NFLOG_FIELD)
    return Header(following, np.where(is_payload, 4, (length + 3) & ~3), vantage=hook)


def _wifi(frame: Cursor) -> Header:
    control, flags = frame.number(0), frame.number(1)
    has_data = control & 0x4F == 0x08
    has_qos, has_four_addresses = control & 0x80 > 0, flags & 3 == 3
    qos_at = 24 + 6 * has_four_addresses
    length = qos_at + has_qos * (2 + 4 * (flags >> 7))
    length += 2 * (frame.number(length + 2, 4) == 0xAAAA0300)  # some drivers pad the header
    unread = [~has_data, flags & 0x40 > 0, has_qos & frame.flag(qos_at, 0x80)]
    following = np.select(unread, [NOT_IP, ENCRYPTED, AGGREGATED], _LLC)
    is_broadcast = frame.is_broadcast(np.where(flags & 1, 16, 4))
    # A frame is seen again when it is retried, and when the access point passes it on.
    return Header(following, length * (following == _LLC), is_broadcast, flags & 0x0B)


def _per_packet_information(frame: Cursor) -> Header:
    return Header(LINK + frame.number(4, 2, "<"), frame.number(2, 2, "<"))


def _ppp(frame: Cursor) -> Header:
    at = 2 * (frame.number(0, 2) == 0xFF03)  # address and control may be left out
    is_short = frame.flag(at, 1)  # and so may the protocol's leading zero
    protocol = np.where(is_short, frame.number(at), frame.number(at, 2))
    following = np.select([protocol == p for p in (0x21, 0x57, 0x281)], [IPV4, IPV6, _MPLS], NOT_IP)
    is_cisco = np.isin(frame.number(0, 2), (0x0F00, 0x8F00))
    return Header(
        np.where(is_cisco, frame.number(2, 2), following), np.where(is_cisco, 4, at + 2 - is_short)
    )


def _mpls(frame: Cursor) -> Header:
    return Header(np.where(frame.flag(2, 1), _PAST_MPLS, _MPLS), 4)


def _past_mpls(frame: Cursor) -> Header:
    """MPLS does not say what it carries: IP, or Ethernet with or without a control word."""
    version = frame.number(0) >> 4
    length = np.where(version == 6, frame.number(4, 2) + IPV6_BYTES, frame.number(2, 2))
    # A MAC address may begin as an IP header does, but will hardly give the length as well.
    has_a_type = np.isin(frame.number(12, 2), (IPV4, IPV6, ARP, *VLAN_TAGS))
    is_ip = np.isin(version, (4, 6)) & (~has_a_type | (length == frame.left_on_wire))
    has_control_word = (frame.number(0, 2) == 0) & np.isin(
        frame.number(16, 2), (IPV4, IPV6, ARP, *VLAN_TAGS)
    )
    return Header(np.where(is_ip, _RAW_IP, _ETHERNET), 4 * has_control_word)


def _is_arp(frame: Cursor) -> Any:
    return frame.number(0, 4) << 16 | frame.number(4, 2) == int.from_bytes(ARP_FOR_IPV4)


def _checked(frame: Cursor, least: int, is_sound: Any, following: Any) -> Ints:
    layer: Ints = np.where(frame.left < least, CUT_SHORT, np.where(is_sound, following, MALFORMED))
    return layer


def _arp(frame: Cursor) -> Header:
    return Header(_checked(frame, ARP_BYTES, _is_arp(frame), PAYLOAD), 0)


def _ipv4(frame: Cursor) -> Header:
    first, middle = frame.number(0), frame.number(6, 4)
    is_later_fragment = middle & 0x1FFF0000 > 0
    following = np.where(is_later_fragment, PAYLOAD, PROTOCOL + (middle & 0xFF))
    is_sound = (first >= 0x45) & (first <= 0x4F)
    return Header(_checked(frame, IPV4_BYTES, is_sound, following), (first & 0xF) * 4)


def _ipv6(frame: Cursor) -> Header:
    is_sound = frame.number(0) >> 4 == 6
    return Header(_checked(frame, IPV6_BYTES, is_sound, PROTOCOL + frame.number(6)), IPV6_BYTES)


def _ipv6_extension(frame: Cursor) -> Header:
    following = np.where(frame.left >= 8, PROTOCOL + frame.number(0), PAYLOAD)
    return Header(following, (frame.number(1) + 1) * 8)


def _ipv6_fragment(frame: Cursor) -> Header:
    is_first = (frame.left >= 8) & (frame.number(2, 2) >> 3 == 0)
    return Header(np.where(is_first, PROTOCOL + frame.number(0), PAYLOAD), 8)


def _gre(frame: Cursor) -> Header:
    flags, ethertype = frame.number(0, 2), frame.number(2, 2)
    # A checksum, a key, a sequence number and PPTP's acknowledgement take four bytes each.
    length = 4 + 4 * np.bitwise_count(flags & 0xB080).astype(np.int64)
    is_first_erspan = (ethertype == 0x88BE) & (flags & 0x1000 == 0)  # which has no header
    return Header(np.where(is_first_erspan, _ETHERNET, ethertype), length)


def _erspan_3(frame: Cursor) -> Header:
    is_ip = frame.number(10) >> 2 & 0x1F == 2
    return Header(np.where(is_ip, _RAW_IP, _ETHERNET), 12 + 8 * frame.flag(11, 1))


def _vxlan(frame: Cursor) -> Header:
    return Header(np.where(frame.flag(0, 0x08), _ETHERNET, PAYLOAD), 8)


def _geneve(frame: Cursor) -> Header:
    first, ethertype = frame.number(0), frame.number(2, 2)
    is_geneve = (first >> 6 == 0) & np.isin(ethertype, (0x6558, IPV4, IPV6, _MPLS))
    return Header(np.where(is_geneve, ethertype, PAYLOAD), 8 + 4 * (first & 0x3F))


def _gtp(frame: Cursor) -> Header:
    flags = frame.number(0)
    has_data = (flags >> 4 == 3) & (frame.number(1) == 0xFF)
    is_extended = (flags & 4 > 0) & (frame.number(11) > 0)
    following = np.select([~has_data, is_extended], [PAYLOAD, _GTP_EXTENSION], _RAW_IP)
    return Header(following, 8 + 4 * (flags & 7 > 0))


def _gtp_extension(frame: Cursor) -> Header:
    length = 4 * np.maximum(frame.number(0), 1)
    return Header(np.where(frame.number(length - 1) > 0, _GTP_EXTENSION, _RAW_IP), length)


def _l2tp(frame: Cursor) -> Header:
    has_data = frame.number(0, 2) & 0x800F == 2
    length = 6 + 2 * frame.flag(0, 0x40) + 4 * frame.flag(0, 0x08)
    length += frame.flag(0, 0x02) * (2 + frame.number(length, 2))
    return Header(np.where(has_data, _PPP, PAYLOAD), length)


def _tzsp(frame: Cursor) -> Header:
    has_ethernet = frame.number(0, 4) & ~0x10000 == 0x01000001
    return Header(np.where(has_ethernet, _TZSP_TAG, PAYLOAD), 4)


def _tzsp_tag(frame: Cursor) -> Header:
    kind = frame.number(0)  # 0 is padding, and 1 the end
    return Header(
        np.where(kind == 1, _ETHERNET, _TZSP_TAG), np.where(kind < 2, 1, 2 + frame.number(1))
    )


def _fixed(following: int, length: int) -> Callable[[Cursor], Header]:
    return lambda _: Header(following, length)


READERS: dict[int, Callable[[Cursor], Header]] = {
    _ETHERNET: _ethernet,
    LINK + pcap.DLT_LINUX_SLL: _linux_cooked,
    LINK + pcap.DLT_LINUX_SLL2: _linux_cooked_2,
    **dict.fromkeys((_RAW_IP, LINK + 12, LINK + 14), _raw_ip),  # systems number it differently
    **dict.fromkeys((LINK + pcap.DLT_IPV4, LINK + pcap.DLT_IPV6), _raw_ip),
    **dict.fromkeys((LINK + pcap.DLT_NULL, LINK + pcap.DLT_LOOP), _fixed(_RAW_IP, 4)),
    **dict.fromkeys((_PPP, LINK + pcap.DLT_PPP_SERIAL, LINK + pcap.DLT_C_HDLC), _ppp),
    LINK + pcap.DLT_PPP_WITH_DIR: _fixed(_PPP, 1),
    LINK + pcap.DLT_PPP_ETHER: _fixed(_PPP, 6),
    LINK + pcap.DLT_NFLOG: _fixed(_NFLOG_FIELD, 4),
    _NFLOG_FIELD: _nflog_field,
    _WIFI: _wifi,
    LINK + pcap.DLT_IEEE802_11_RADIO: lambda frame: Header(_WIFI, frame.number(2, 2, "<")),
    LINK + pcap.DLT_IEEE802_11_RADIO_AVS: lambda frame: Header(_WIFI, frame.number(4, 4)),
    LINK + pcap.DLT_PRISM_HEADER: _fixed(_WIFI, 144),
    LINK + pcap.DLT_PPI: _per_packet_information,
    _LLC: _llc,
    **dict.fromkeys((*VLAN_TAGS, 0x9100, 0x9200, 0x9300), _tag),
    0x88E7: _fixed(_ETHERNET, 4),  # provider backbone bridging
    0x8864: _fixed(_PPP, 6),  # PPPoE
    **dict.fromkeys((_MPLS, 0x8848, PROTOCOL + 137, PORT + 6635), _mpls),
    _PAST_MPLS: _past_mpls,
    ARP: _arp,
    IPV4: _ipv4,
    IPV6: _ipv6,
    **dict.fromkeys((PROTOCOL + 0, PROTOCOL + 43, PROTOCOL + 60), _ipv6_extension),
    PROTOCOL + 44: _ipv6_fragment,
    PROTOCOL + 4: _fixed(IPV4, 0),
    PROTOCOL + 41: _fixed(IPV6, 0),
    PROTOCOL + 47: _gre,
    0x6558: _fixed(_ETHERNET, 0),  # Ethernet in GRE or Geneve
    0x880B: _ppp,  # PPTP
    0x88BE: _fixed(_ETHERNET, 8),  # ERSPAN, type II
    0x22EB: _erspan_3,
    PROTOCOL + UDP: lambda frame: Header(PORT + frame.number(2, 2), UDP_BYTES),
    **dict.fromkeys((PORT + 4789, PORT + 8472), _vxlan),  # the second is Linux's default
    PORT + 6081: _geneve,
    PORT + 2152: _gtp,
    _GTP_EXTENSION: _gtp_extension,
    PORT + 1701: _l2tp,
    PORT + 37008: _tzsp,
    _TZSP_TAG: _tzsp_tag,
}
