"""Random frames, sound and malformed, among so few addresses and ports that rules match them."""

import struct
from ipaddress import ip_address

MACS = tuple(bytes([2, 0, 0, 0, 0, number]) for number in (1, 2, 3))
GROUP_MACS = b"\xff" * 6, bytes.fromhex("3333ff000001")
IPV4_ADDRESSES = tuple(ip_address(f"10.0.0.{number}").packed for number in (1, 2, 3))
IPV6_ADDRESSES = tuple(ip_address(f"fd00::{number}").packed for number in (1, 2, 3))
SERVICES = 0, 53, 80
VLAN = 7

_ICMP, _TCP, _UDP, _GRE, _ICMPV6 = 1, 6, 17, 47, 58
_FRAGMENT, _AUTHENTICATION = 44, 51
_ICMP_TYPES = {_ICMP: (0, 3, 3, 8, 8, 11), _ICMPV6: (1, 2, 4, 128, 129, 135, 135, 136)}
_OTHER_ETHERTYPES = 0x88CC, 0x88B5  # LLDP, and one for experiments


def random_frame(draw, macs=MACS, malformed=0.05):
    """A frame drawn with `draw`, a `random.Random`, from one of `macs` to another or a group.

    `malformed` is the chance of each defect: a wrong length, a header cut short, a second VLAN
    tag. At zero every frame is sound, though it may be padded beyond its IP length.
    """
    build = draw.choices([_ipv4, _ipv6, _arp, _other], [9, 8, 2, 1])[0]
    ethertype, packet = build(draw, malformed)
    if draw.random() < malformed:
        packet = packet[: draw.randrange(len(packet))]
    if draw.random() < 0.2:
        packet += bytes(draw.randrange(40))
    sender = draw.choice(macs)
    link = draw.choice([mac for mac in (*macs, *GROUP_MACS) if mac != sender]) + sender
    if draw.random() < 0.15:
        for _ in range(1 + (draw.random() < malformed)):
            link += struct.pack("!HH", draw.choice([0x8100, 0x88A8]), VLAN)
    if draw.random() < 0.03:  # IEEE 802.3, with a SNAP header
        link += struct.pack("!H3B3x", 8 + len(packet), 0xAA, 0xAA, 3)
    return link + struct.pack("!H", ethertype) + packet


def _ends(draw, addresses):
    """A host that has no address yet sends from the unspecified one."""
    source = draw.choice(addresses) if draw.random() < 0.9 else bytes(len(addresses[0]))
    return source, draw.choice(addresses)


def _length(draw, malformed, true_length):
    return draw.randrange(true_length + 20) if draw.random() < malformed else true_length


def _other(draw, _):
    return draw.choice(_OTHER_ETHERTYPES), draw.randbytes(46)


def _arp(draw, malformed):
    hardware = 6 if draw.random() < malformed else 1
    operation = 0x101 if draw.random() < malformed else draw.choice([1, 2])
    sender, target = _ends(draw, IPV4_ADDRESSES)
    head = struct.pack("!HHBBH", hardware, 0x0800, 6, 4, operation)
    return 0x0806, head + draw.choice(MACS) + sender + bytes(6) + target


def _ipv4(draw, malformed):
    protocol, segment = _transport(draw, malformed, _ICMP)
    options = b"\1" * draw.choice([0, 0, 0, 4, 40])
    words = draw.randrange(16) if draw.random() < malformed else 5 + len(options) // 4
    total = _length(draw, malformed, 20 + len(options) + len(segment))
    # Whole, not to be fragmented, the first fragment, one in the middle, and the last.
    fragment = draw.choices([0, 0x4000, 0x2000, 0x2003, 0x0003], [8, 8, 2, 1, 1])[0]
    head = struct.pack("!BxH2xHBB2x", 0x40 | words, total, fragment, 64, protocol)
    return 0x0800, head + b"".join(_ends(draw, IPV4_ADDRESSES)) + options + segment


def _ipv6(draw, malformed):
    protocol, payload = _transport(draw, malformed, _ICMPV6)
    for _ in range(draw.choice([0, 0, 0, 1, 1, 3])):
        kind = draw.choice([0, 43, 60, _FRAGMENT, _FRAGMENT, _AUTHENTICATION])
        protocol, payload = kind, _extension_header(draw, malformed, kind, protocol) + payload
    head = struct.pack("!B3xHBB", 0x60, _length(draw, malformed, len(payload)), protocol, 64)
    return 0x86DD, head + b"".join(_ends(draw, IPV6_ADDRESSES)) + payload


def _extension_header(draw, malformed, kind, next_header):
    if kind == _FRAGMENT:
        # The only fragment, the first, one in the middle, and the last.
        return struct.pack("!BxH4x", next_header, draw.choice([0, 1, 0x19, 0x18]))
    size = draw.choice([8, 16, 24])
    units = size // 4 - 2 if kind == _AUTHENTICATION else size // 8 - 1
    return bytes([next_header, _length(draw, malformed, units)]).ljust(size, b"\0")


def _transport(draw, malformed, icmp):
    protocol = draw.choices([_TCP, _UDP, icmp, _GRE], [9, 4, 6, 1])[0]
    ports = draw.choice(SERVICES), draw.choice(SERVICES)
    payload = draw.randbytes(draw.choice([0, 16, 48]))
    if protocol == _TCP:
        words = draw.randrange(16) if draw.random() < malformed else 5
        head = struct.pack("!HH8xBB6x", *ports, words << 4, draw.randrange(256))
    elif protocol == _UDP:
        head = struct.pack("!HHH2x", *ports, 8 + len(payload))
    elif protocol == icmp:
        head = struct.pack("!BB6x", draw.choice(_ICMP_TYPES[icmp]), draw.randrange(5))
    else:
        head = bytes(4)
    if draw.random() < malformed:
        return protocol, head[: draw.randrange(len(head))]
    return protocol, head + payload
