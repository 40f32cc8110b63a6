"""Link types and tunnels. tcpdump checks that the frames built here are what they claim to be."""

import json
import random
import shutil
import struct
import subprocess

import dpkt
import pandas as pd
import pytest

from benchmarks import public_data
from sdn_guard.captures.packets import joined
from sdn_guard.captures.reader import COPY, CaptureFile
from sdn_guard.captures.scan import NO_FLAGS, scan
from sdn_guard.cli.main import main
from sdn_guard.core.identities import ICMP, UDP
from sdn_guard.errors import UserError
from tests.capture_files import interface, packet, pcap, section
from tests.frames import arp, frame, unreachable
from tests.test_captures import A, C, V, flood, found, has_data, paced, tcp, udp

NEAR, FAR = "192.0.2.1", "192.0.2.2"
ORDINARY = public_data.FOLDER / "ordinary"
hexed = bytes.fromhex


def behind(ethertype, content):
    return hexed(f"020000000002 020000000001 {ethertype}") + content


def is_six(f):
    return f[12] == 0x86


def ppp(f):
    return (b"\0\x57" if is_six(f) else b"\0\x21") + f[14:]


def pppoe(f):
    return struct.pack("!3H", 0x1100, 1, len(ppp(f))) + ppp(f)


def snap(f):
    return hexed("aaaa03000000") + f[12:]


def gre(header, content, ends=(NEAR, FAR)):
    return frame(*ends, 47, hexed(header) + content)


def to_port(port, header, content):
    return udp(NEAR, FAR, 50000, port, hexed(header) + content)


def vxlan(f):
    return to_port(4789, "08000000 00000100", f)


def gtp(flags, options, f):
    options = hexed(options)
    header = struct.pack("!BBHI", flags, 255, len(options) + len(f) - 14, 1)
    return to_port(2152, "", header + options + f[14:])


def wifi(f, control="0801", more=""):
    return hexed(f"{control} 0000") + f[:6] + f[6:12] + f[:6] + hexed(f"0000 {more}") + snap(f)


def nflog(f, order="<"):
    def field(kind, value):
        return struct.pack(f"{order}HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)

    fields = field(1, f[12:14] + b"\1\0") + field(10, b"ab\0") + field(9, f[14:])
    return bytes([10 if is_six(f) else 2, 0, 0, 0]) + fields


def cooked(f, kind=0):
    return struct.pack("!3H8s", kind, 1, 6, f[6:12]) + f[12:]


def cooked_2(f, kind=0, interface=1):
    return f[12:14] + struct.pack("!2xIHBB8s", interface, 1, kind, 6, f[6:12]) + f[14:]


RADIOTAP = hexed("00000c00 06000000 00020000")
# Each puts an Ethernet frame into another. tcpdump 4.99 does not read those marked with a star.
ENCAPSULATIONS = {
    "three tags": lambda f: f[:12] + hexed("88a80001 91000002 81000003") + f[12:],
    "802.3": lambda f: behind(f"{len(snap(f)):04x}", snap(f)),
    "backbone bridging*": lambda f: behind("88e7 00000001", f),
    "pppoe": lambda f: behind("8864", pppoe(f)),
    "mpls": lambda f: behind("8847 00010040 00011140", f[14:]),
    "pseudowire*": lambda f: behind("8847 00011140 00000007", f),
    "bare pseudowire*": lambda f: behind("8847 00011140", f),
    "pseudowire to a MAC like IP*": lambda f: behind("8847 00011140", b"\x45" + f[1:]),
    "mpls in udp": lambda f: to_port(6635, "00011140", f[14:]),
    "ip in ip": lambda f: frame(NEAR, FAR, 41 if is_six(f) else 4, f[14:]),
    "gre": lambda f: gre("0000", f[12:]),
    "gre with options": lambda f: gre("b000", f[12:14] + bytes(12) + f[14:]),
    "gre over ipv6": lambda f: frame(
        "fd00::8", "fd00::9", 60, hexed("2f00 040104 010100 0000") + f[12:]
    ),
    "nvgre*": lambda f: gre("2000 6558 00000100", f),
    "pptp": lambda f: gre("3081 880b 00400001 00000001 00000001", ppp(f)[1:]),
    "erspan 1*": lambda f: gre("0000 88be", f),
    "erspan 2*": lambda f: gre("1000 88be 00000001 10000001 00000000", f),
    "erspan 3*": lambda f: gre("1000 22eb 00000001 20000001 00000000 00000000", f),
    "erspan 3, long*": lambda f: gre("1000 22eb 00000001 20000001 00000000 00000001", bytes(8) + f),
    "vxlan": vxlan,
    "vxlan of linux": lambda f: to_port(8472, "08000000 00000100", f),
    "geneve": lambda f: to_port(6081, "02006558 00000100 01020301 00000000", f),
    "gtp*": lambda f: gtp(0x30, "", f),
    "gtp of 5g*": lambda f: gtp(0x34, "00000085 01100100", f),
    "l2tp": lambda f: to_port(1701, "0202 0001 0001 0002 0000 ff03", ppp(f)),
    "tzsp*": lambda f: to_port(37008, "01000001 00 0a01c4 01", f),
    "vxlan in a mirror*": lambda f: gre("0000 88be", vxlan(f)),
}
WRAPPINGS = {name: (1, wrap) for name, wrap in ENCAPSULATIONS.items()} | {
    "cooked": (113, cooked),
    "cooked 2": (276, cooked_2),
    "loopback": (0, lambda f: struct.pack("<I", 30 if is_six(f) else 2) + f[14:]),
    "raw": (101, lambda f: f[14:]),
    "ppp": (9, lambda f: b"\xff\3" + ppp(f)),
    "bare ppp*": (9, lambda f: ppp(f)[1:]),
    "pppoe link": (51, pppoe),
    "cisco hdlc": (104, lambda f: b"\x0f\0" + f[12:]),
    "nflog": (239, nflog),
    "big-endian nflog*": (239, lambda f: nflog(f, ">")),
    "wifi": (105, wifi),
    "wifi bridge": (105, lambda f: wifi(f, "8803", "020000000001 0000")),
    "radiotap": (127, lambda f: RADIOTAP + wifi(f, "8802", "0000")),
    "padded wifi*": (127, lambda f: RADIOTAP + wifi(f, "8802", "0000 0000")),
    "ppi": (192, lambda f: struct.pack("<2xHI", 8, 105) + wifi(f)),
}
SAMPLES = [tcp(A, V, 0x02), udp("fd00::1", "fd00::2", 5000, 5001, b"hello")]


def save(tmp_path, packets, link=1, **options):
    (path := tmp_path / "capture").write_bytes(pcap(packets, link, **options))
    return path


@pytest.mark.parametrize("name", WRAPPINGS)
def test_the_innermost_packet_is_read_as_if_it_were_bare(tmp_path, name):
    link, wrap = WRAPPINGS[name]
    path = save(tmp_path, enumerate(map(wrap, SAMPLES)), link)
    (packets,) = capture = CaptureFile(path)
    inner = packets[~packets.is_tunnel]
    assert not capture.unread
    for at, bare in enumerate(SAMPLES):
        assert inner.octets[at].tobytes().startswith(bare[14:])
        assert inner.ethertype[at] == int.from_bytes(bare[12:14])
        assert 0 <= inner.size[at] - len(bare) <= 3 * (link == 239)
    if "*" not in name and shutil.which("tcpdump"):
        command = ["tcpdump", "-nr", "-"]
        said = subprocess.run(command, input=path.read_bytes(), capture_output=True, check=True)
        assert f"{A}.40000 > {V}.80".encode() in said.stdout


@pytest.mark.parametrize("name", ["mpls", "pppoe", "gre", "erspan 2*", "vxlan", "radiotap"])
def test_a_wrapped_flood_is_found_and_labelled(tmp_path, name):
    link, wrap = WRAPPINGS[name]
    path, rows = save(tmp_path, [(at, wrap(f)) for at, f in flood()], link), tmp_path / "rows.csv"
    assert found(path) == [(A, V, "confirmed")]
    for level in ("flow", "packet"):
        main(f"dataset convert {path} -o {rows} --overwrite --attacker {A} --level {level}".split())
        assert set(pd.read_csv(rows)[["src", "label"]].itertuples(index=False)) == {(A, 1)}


def test_a_flood_at_a_tunnels_port_is_still_a_flood_of_its_sender(tmp_path):
    packets = paced(lambda _: vxlan(tcp(C, V, 0x10)), 3000, 1)
    refusal = unreachable(NEAR, FAR, UDP, dpkt.udp.UDP(sport=50000, dport=4789), code=3)
    packets += paced(lambda _: refusal, 100, 1, start=0.001)
    assert (NEAR, FAR, "confirmed") in found(save(tmp_path, sorted(packets)))


@pytest.mark.parametrize("seed", range(3))
def test_every_frame_however_mangled_is_read_or_counted(tmp_path, seed):
    draw, links = random.Random(seed), sorted({link for link, _ in WRAPPINGS.values()})
    blocks = [section(), *map(interface, links)]
    for at in range(4000):
        link, wrap = draw.choice(list(WRAPPINGS.values()))
        changed = bytearray(wrap(draw.choice(SAMPLES)))
        for _ in range(draw.randrange(3)):
            changed[draw.randrange(len(changed))] = draw.choice((0, 1, 255, draw.randrange(256)))
        length = draw.choice((len(changed), draw.randrange(len(changed))))
        blocks.append(packet(at / 100, bytes(changed[:length]), links.index(link)))
    (path := tmp_path / "capture").write_bytes(b"".join(blocks))
    capture = CaptureFile(path)
    packets = joined(list(capture))
    assert len(set(packets.time)) + capture.unread.total() >= 4000
    assert (packets.captured >= 20).all()
    assert 500 < capture.unread.total() - capture.unread[COPY] < 2500
    assert scan(path)["packets"] == 4000


def test_what_is_not_judged_is_counted_by_reason(tmp_path, capsys):
    syn = SAMPLES[0]
    frames = [
        *((0, f) for f in (behind("88cc", bytes(40)), gre("0000 88be", behind("88e5", bytes(40))))),
        *((0, f) for f in (syn[:30], vxlan(syn)[:70], behind("0800", bytes(40)), syn[:44])),
        (0, behind("8100" + "00018100" * 50, syn)),
        (1, wifi(syn, "0841")),
        (1, wifi(syn, "8801", "8000")),
        (2, bytes(64)),
        (0, syn),
    ]
    blocks = [section(), interface(1), interface(105), interface(220)]
    blocks += [packet(at, f, link) for at, (link, f) in enumerate(frames)]
    (path := tmp_path / "capture").write_bytes(b"".join(blocks))
    main(["scan", str(path), "--json"])
    assert json.loads(capsys.readouterr().out)["unjudged"] == {
        "neither IP nor ARP": 2,
        "headers cut short": 2,
        "malformed IP or ARP header": 1,
        NO_FLAGS: 1,
        "over 40 nested headers": 1,
        "encrypted Wi-Fi": 1,
        "aggregated Wi-Fi frame": 1,
        "link type 220 (USB)": 1,
    }
    main(["scan", str(path)])
    said = capsys.readouterr().out
    assert "encrypted Wi-Fi: 1;" in said
    assert "nothing would be blocked among the 1 that were judged" in said
    main(["dataset", "convert", str(path), "--level", "packet", "-o", str(tmp_path / "rows.csv")])
    assert "link type 220 (USB): 1" in capsys.readouterr().err


def test_a_flood_whose_flags_were_not_captured_gets_no_clean_verdict(tmp_path, capsys):
    main(["scan", str(save(tmp_path, flood(), snap=40))])
    assert "none could be judged" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("link", "words"),
    [(201, "Bluetooth"), (227, "CAN bus"), (10, "FDDI"), (60000, "unknown"), (105, "encrypted")],
)
def test_a_capture_with_nothing_to_judge_is_refused_in_words(tmp_path, link, words):
    with pytest.raises(UserError, match=f"no packet that can be read.*{words}"):
        scan(save(tmp_path, [(0, wifi(SAMPLES[0], "0841"))], link))


@pytest.mark.parametrize(("link", "wrap"), [(113, cooked), (276, cooked_2)])
@pytest.mark.parametrize("kind", [1, 4], ids=["received", "sent"])
def test_a_broadcast_flood_is_found_without_mac_addresses(tmp_path, link, wrap, kind):
    asking = paced(lambda n: wrap(arp(A, sought=f"10.1.{n // 256}.{n % 256}"), kind), 2000, 0.8)
    assert [each[0] for each in found(save(tmp_path, asking, link))] == [A]


def routed(packets):
    """Each packet entering by interface 0, and leaving by 1 a little later with a lower TTL."""
    left = [(at + 0.003, 1, f[:22] + b"\x3f" + f[23:24] + b"ab" + f[26:]) for at, f in packets]
    return sorted([(at, 0, f) for at, f in packets] + left)


ROUTER_CAPTURES = {
    "cooked": lambda seen: pcap([(at, cooked(f, 4 * side)) for at, side, f in seen], 113),
    "bond": lambda seen: pcap([(at, cooked_2(f, 0, side)) for at, side, f in seen], 276),
    "tunnel": lambda seen: pcap([(at, vxlan(f) if side else f) for at, side, f in seen]),
    "wifi": lambda seen: pcap([(at, wifi(f, f"080{side + 1}")) for at, side, f in seen], 105),
    "pcapng": lambda seen: b"".join(
        [section(), interface(1), interface(1), *(packet(at, f, side) for at, side, f in seen)]
    ),
}


@pytest.mark.parametrize("kind", ROUTER_CAPTURES)
def test_a_packet_seen_at_two_places_counts_once(tmp_path, monkeypatch, kind):
    monkeypatch.setattr("sdn_guard.captures.records._BATCH_BYTES", 50_000)
    pings = paced(lambda _: frame(A, V, ICMP, b"\x08" + bytes(7)), 200, 1.5)
    pings += paced(lambda _: frame(V, A, ICMP), 200, 1.5, start=0.001)
    (path := tmp_path / "capture").write_bytes(ROUTER_CAPTURES[kind](routed(pings)))
    result = scan(path)
    assert (result["blocks"], result["unjudged"]) == ([], {COPY: 600})

    path.write_bytes(ROUTER_CAPTURES[kind](routed(paced(lambda _: SAMPLES[0], 1500, 1))))
    (block,) = scan(path)["blocks"]
    assert block["packet_rate"] == pytest.approx(1500, rel=0.05)


def test_a_hosts_own_packets_and_late_repeats_are_no_copies(tmp_path):
    packets = [(0, cooked_2(tcp(A, V, 0x02))), (0.1, cooked_2(tcp(V, A, 0x12), 4))]
    packets.append((5, cooked_2(tcp(A, V, 0x02), 0, 2)))
    assert scan(save(tmp_path, packets, 276))["unjudged"] == {}


@has_data
def test_the_ordinary_captures_give_their_results():
    floods = sorted(ORDINARY.glob("flood-*"))
    assert len(floods) >= 16
    for path in floods:
        (block,) = scan(path)["blocks"]
        assert (block["source"], block["state"]) == ("198.51.100.1", "confirmed"), path.name
        assert block["packet_rate"] == pytest.approx(2000, rel=0.05), path.name
    for name in ("quiet-router-any.pcap", "quiet-sparse.pcap"):
        assert found(ORDINARY / name) == []
    assert scan(ORDINARY / "short.pcap")["too_short"]
