import random
import struct
from ipaddress import ip_address

import dpkt
import pytest

from sdn_guard.core.identities import ICMP, TCP, UDP, Direction, Special
from sdn_guard.core.network.headers import read_headers
from tests.frames import arp, frame, unreachable

V4, V6 = ("10.0.0.1", "10.0.0.2"), ("fd00::1", "fd00::2")
HOP_BY_HOP = bytes([UDP, 0]) + bytes(6)
CASES = [
    (frame(*V4, TCP), TCP),
    (frame(*V6, UDP), UDP),
    (frame(*V4, ICMP, b"\x08" + bytes(7)), ICMP),
    (frame(*V4, TCP, dpkt.tcp.TCP(flags=dpkt.tcp.TH_FIN)), Special.ODD_TCP),
    (frame(*V4, TCP, bytes(30), _flags_offset=100), Special.FRAGMENT),
    (frame(*V4, UDP, _flags_offset=0x2000), UDP),
    (frame(*V6, 0, HOP_BY_HOP + bytes(8)), UDP),
    (frame(*V6, 44, struct.pack("!BxHI", UDP, 1, 9) + bytes(8)), UDP),
    (frame(*V6, 44, struct.pack("!BxHI", UDP, 800, 9) + bytes(8)), Special.FRAGMENT),
    (frame(*V6, 58, b"\x87" + bytes(23)), Special.SOLICITATION),
    (arp(V4[0]), Special.ARP),
    (unreachable(*V4, UDP), Special.UNREACHABLE),
]


@pytest.mark.parametrize("tag", [b"", b"\x81\x00\x00\x07"])
@pytest.mark.parametrize(("data", "protocol"), CASES)
def test_a_frame_names_the_flow_that_the_switch_would_match(data, protocol, tag):
    assert read_headers(data[:12] + tag + data[12:]).direction.protocol == protocol


@pytest.mark.parametrize("ends", [V4, V6])
def test_an_error_names_the_traffic_that_it_refuses(ends):
    refused = Direction(*(ip_address(end).packed for end in ends), UDP)
    assert read_headers(unreachable(*ends, UDP)).refused == refused


@pytest.mark.parametrize("seed", range(5))
def test_damaged_frames_give_whole_addresses_or_no_flow(seed):
    draw = random.Random(seed)
    for _ in range(3000):
        data = bytearray(draw.choice(CASES)[0])
        for _ in range(draw.randint(0, 6)):
            data[draw.randrange(len(data))] = draw.choice([0, 43, 44, 51, draw.getrandbits(8)])
        headers = read_headers(bytes(data[: draw.randint(0, len(data) + 20)]))
        for direction in filter(None, (headers.direction, headers.refused) if headers else ()):
            assert len(direction.source) in (4, 6, 16)
            assert len(direction.destination) in (1, len(direction.source))
