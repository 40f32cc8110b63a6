import gzip
import json
import random
import struct
from ipaddress import ip_address

import dpkt
import numpy as np
import pandas as pd
import pytest

from benchmarks import public_data
from sdn_guard.captures.matching import key_of, sort_packets
from sdn_guard.captures.reader import CaptureFile
from sdn_guard.captures.scan import scan
from sdn_guard.cli.main import main
from sdn_guard.core.identities import TCP, UDP
from sdn_guard.core.network.headers import read_headers
from sdn_guard.datasets.reader import read_table
from sdn_guard.errors import UserError
from tests.capture_files import EPOCH, pcap
from tests.frames import arp, frame, unreachable

A, V, C = "10.0.0.1", "10.0.0.2", "10.0.0.3"
LINKS = {
    "ethernet": (1, lambda f: f),
    "vlan": (1, lambda f: f[:12] + b"\x81\0\0\5" + f[12:]),
    "cooked": (113, lambda f: bytes(14) + f[12:]),
    "cooked 2": (276, lambda f: f[12:14] + bytes(18) + f[14:]),
    "raw": (101, lambda f: f[14:]),
}
has_data = pytest.mark.skipif(not public_data.FOLDER.exists(), reason="the public data is absent")


def tcp(source, destination, flags, sport=40000, dport=80, **fields):
    return frame(
        source, destination, TCP, dpkt.tcp.TCP(sport=sport, dport=dport, flags=flags, **fields)
    )


def udp(source, destination, sport, dport, data):
    return frame(
        source,
        destination,
        UDP,
        dpkt.udp.UDP(sport=sport, dport=dport, ulen=8 + len(data), data=data),
    )


def paced(make, rate, seconds, start=0.0):
    return [(start + n / rate, make(n)) for n in range(int(rate * seconds))]


def flood(source=A, victim=V, rate=1500, seconds=1, start=0.0):
    return paced(lambda n: tcp(source, victim, 0x02, sport=1024 + n), rate, seconds, start)


def download(seconds=1):
    data = paced(lambda n: tcp(V, C, 0x10, 80, 40000, seq=100 * n, data=bytes(100)), 2000, seconds)
    return data + paced(lambda n: tcp(C, V, 0x10, ack=200 * n), 1000, seconds)


def write(path, packets, link="ethernet", snap=65535):
    kind, wrap = LINKS[link]
    path.write_bytes(pcap([(at, wrap(data)) for at, data in sorted(packets)], kind, snap))
    return path


def found(path):
    return [(block["source"], block["victim"], block["state"]) for block in scan(path)["blocks"]]


@pytest.fixture(scope="module")
def mixed():
    return download(1.5) + flood(start=0.5)


@pytest.mark.parametrize("link", LINKS)
def test_a_flood_is_found_on_every_link_type(tmp_path, mixed, link):
    (block,) = scan(write(tmp_path / "misnamed.pcapng", mixed, link))["blocks"]
    assert (block["source"], block["victim"], block["state"]) == (A, V, "confirmed")
    assert 0.5 < block["seconds"] < 1
    assert block["time"] == pytest.approx(EPOCH + block["seconds"], abs=0.01)
    assert block["conditions"][-1]["value"] == pytest.approx(1500, rel=0.1)


def test_pcapng_gzip_short_snaps_and_a_cut_off_end_change_nothing(tmp_path, mixed):
    with open(tmp_path / "next.pcap", "wb") as file:
        dpkt.pcapng.Writer(file).writepkts([(EPOCH + at, data) for at, data in sorted(mixed)])
    whole = write(tmp_path / "whole", mixed).read_bytes()
    (tmp_path / "packed").write_bytes(gzip.compress(whole))
    (tmp_path / "cut").write_bytes(whole[:-20])
    (tmp_path / "cut.ng").write_bytes((tmp_path / "next.pcap").read_bytes()[:-20])
    write(tmp_path / "snapped", mixed, snap=48)
    for path in tmp_path.iterdir():
        assert found(path) == [(A, V, "confirmed")], path.name


@pytest.mark.parametrize("snap", [65535, 54, 40])
def test_a_download_is_no_flood_even_with_one_direction_missing(tmp_path, snap):
    assert found(write(tmp_path / "both", download(), snap=snap)) == []
    assert found(write(tmp_path / "one", download()[:2000], snap=snap)) == []


def test_a_capture_shorter_than_a_poll_is_suspected_and_a_small_burst_is_not(tmp_path):
    assert found(write(tmp_path / "a", flood("fd00::1", "fd00::2", 50_000, 0.01))) == [
        ("fd00::1", "fd00::2", "suspected")
    ]
    assert found(write(tmp_path / "b", flood(rate=50_000, seconds=0.0008))) == []


def test_a_flood_after_days_of_silence_is_found_at_once(tmp_path):
    (block,) = scan(write(tmp_path / "a", [(0, arp(C)), *flood(start=9e5)]))["blocks"]
    assert 0 < block["seconds"] - 9e5 < 1


@pytest.mark.parametrize(
    ("port", "is_asked", "blocks"), [(443, False, 1), (443, True, 0), (50000, False, 0)]
)
def test_large_answers_are_a_flood_only_where_nobody_can_have_asked(
    tmp_path, port, is_asked, blocks
):
    packets = paced(lambda _: udp(A, V, 123, port, bytes(468)), 200, 3, start=0.01)
    packets += paced(lambda _: udp(V, A, port, 123, bytes(48)), 200 * is_asked, 3)
    rules = [block["drops"] for block in scan(write(tmp_path / "a", packets))["blocks"]]
    assert rules == [f"UDP from port 123 to {V} on port 443"] * blocks


@pytest.mark.parametrize("seed", range(3))
def test_the_imaginary_switch_sorts_packets_as_the_controller_reads_them(tmp_path, seed):
    draw, six = random.Random(seed), ("fd00::1", "fd00::2")
    fragment = struct.pack("!BxHI", UDP, 8, 1) + bytes(16)
    samples = [arp(A), unreachable(A, V, UDP), unreachable(*six, UDP), frame(*six, 44, fragment)]
    samples += [
        tcp(*ends, flags) for ends in ((A, V), six) for flags in (0, 2, 4, 0x11, 0x12, 0x14)
    ]
    samples += [frame(A, V, 1, b"\x08" + bytes(7)), frame(A, V, UDP, bytes(20), offset=9)]
    samples.append(frame(*six, 60, bytes([TCP]) + bytes(7) + bytes(dpkt.tcp.TCP())))
    frames, starts = [], {sample[12:20] for sample in samples}
    for _ in range(600):
        changed = bytearray(draw.choice(samples).ljust(140, b"\0"))
        changed[draw.randrange(15, 70)] = draw.choice((0, 1, 2, 6, 17, 18, 58, 135))
        frames.append(bytes(changed))
    (packets,) = CaptureFile(write(tmp_path / "a", list(enumerate(frames))))
    sorted_ = sort_packets(packets)
    assert len(sorted_.keys) > 500
    for at, key, counter in zip(
        sorted_.packets.time, sorted_.keys[:, 0], sorted_.counter, strict=True
    ):
        headers = read_headers(frames[round(at - EPOCH)])
        # `scan` overlooks wrong lengths, since offloads and snap lengths spoil them.
        is_whole = frames[round(at - EPOCH)][12:20] in starts and headers.length < 120
        is_whole &= headers.direction.protocol not in (0, 257)
        if is_whole and headers.direction.protocol != 260:  # which is told by its MAC address
            assert key == key_of(headers.direction)
            assert counter == headers.signature.counter


def test_what_is_not_a_capture_is_named_and_damage_never_crashes(tmp_path):
    for content in (b"", b"a,b\n1,2\n"):
        (tmp_path / "a").write_bytes(content)
        with pytest.raises(UserError, match="not a pcap or pcapng"):
            scan(tmp_path / "a")
    assert scan(write(tmp_path / "a", []))["packets"] == 0
    whole, draw = write(tmp_path / "a", flood(seconds=0.01)).read_bytes(), random.Random(0)
    for _ in range(25):
        at = draw.randrange(200)
        (tmp_path / "a").write_bytes(whole[:at] + draw.randbytes(2) + whole[at + 2 :])
        try:
            assert found(tmp_path / "a") == []
        except UserError:
            continue


def test_flow_rows_are_labelled_by_address_and_time(tmp_path):
    capture, rows = write(tmp_path / "a", download(2) + flood(seconds=2)), tmp_path / "rows.csv"
    main(["dataset", "convert", str(capture), "-o", str(rows), "--attacker", f"{A}@1-=syn"])
    data = pd.read_csv(rows)
    attacks, theirs = data[data["label"] == 1], data[data["src"] == A]
    assert set(attacks["src"]) == {A}
    assert attacks["dt"].min() >= EPOCH + 1 > theirs["dt"].min()
    assert (attacks["pktcount"] * attacks["attack_overlap"]).sum() == pytest.approx(1500, rel=0.03)
    assert set(theirs["tcp_flags"]) == {2}
    assert set(data) == set(json.loads((tmp_path / "rows.csv.card.json").read_text())["columns"])
    assert read_table(rows).format.feature_set == "sdn_guard/2"


def test_times_count_from_each_captures_start_and_an_idle_attacker_is_named(tmp_path, capsys):
    later = [(100 + moment, data) for moment, data in flood(seconds=2)]
    captures = write(tmp_path / "a", flood(seconds=2)), write(tmp_path / "b", later)
    attackers = f"--attacker {A}@0-1 --attacker 10.9.9.9 --attacker {A}@50-"
    line = "dataset convert {} {} --level packet -o {}".format(*captures, tmp_path / "rows.csv")
    main(f"{line} {attackers}".split())
    shares = pd.read_csv(tmp_path / "rows.csv").groupby("run_id")["label"].mean()
    assert shares.tolist() == pytest.approx([0.5, 0.5], abs=0.01)
    warned = [each.split()[1] for each in capsys.readouterr().err.splitlines() if "matches" in each]
    assert warned == ["10.9.9.9", f"{A}@50-"]


def test_packet_rows_hold_headers_application_fields_and_sessions(tmp_path):
    question = bytes(dpkt.dns.DNS(qd=[dpkt.dns.DNS.Q(name="a.example", type=255)]))
    frames = [
        tcp(A, V, 0x02, win=0x1234),
        tcp(V, A, 0x12, 80, 40000),
        tcp(A, V, 0x18, data=b"POST /abc HTTP/1.1\r\nHost: x\r\nContent-Length: 7\r\n\r\n"),
        tcp(A, V, 0x18, dport=21, data=b"PASS secret\r\n"),
        tcp(V, C, 0x18, 25, 40000, data=b"550 no\r\n"),
        udp(C, V, 5000, 53, question),
    ]
    capture, rows = write(tmp_path / "a", list(enumerate(frames))), tmp_path / "rows.parquet"
    line = f"dataset convert {capture} -o {rows} --level packet --attacker {A}=r2l"
    main(line.split())
    data = pd.read_parquet(rows)
    assert data["service"].tolist() == ["http", "http", "http", "ftp", "smtp", "dns"]
    assert data["label"].tolist() == [1, 0, 1, 1, 0, 0]
    assert data.loc[2, ["http_method", "http_target_length", "http_content_length"]].tolist() == [
        2,
        4,
        7,
    ]
    assert data.loc[2, ["session_packets", "session_own_packets", "session_seconds"]].tolist() == [
        3,
        2,
        2,
    ]
    assert data.loc[3, ["ftp_command", "ftp_argument_length"]].tolist() == [2, 6]
    assert (data.loc[4, "smtp_reply"], data.loc[5, "dns_query_type"]) == (550, 255)
    assert np.isnan(data.loc[5, "tcp_window"])
    main([*line.split(), "--split-bytes", "--overwrite"])
    assert read_table(rows).features.loc[0, ["tcp_window_0", "tcp_window_1"]].tolist() == [
        0x12,
        0x34,
    ]


@has_data
@pytest.mark.parametrize(
    ("name", "victim"),
    [
        ("CIC-DDoS-2019-SynFlood", "192.168.50.4"),
        ("pkt.TCP.synflood.spoofed", "10.10.10.10"),
        ("amp.TCP.reflection.SYNACK", "10.10.10.10"),
        ("amp.UDP.snmp.src161", "10.10.10.10"),
        ("amp.dns.RRSIG.fragmented", "10.10.10.10"),
    ],
)
def test_public_floods_name_their_victim(name, victim):
    (path,) = public_data.files(f"pcap/attack/{name}.*")
    assert {each[1] for each in found(path)} == {victim}


@has_data
def test_public_benign_captures_show_nothing_whole_or_in_one_direction(tmp_path):
    for path in public_data.files("pcap/benign/*"):
        assert found(path) == [], path.name
        (packets,) = CaptureFile(path)
        each = sort_packets(packets)
        kept = each.packets
        frames = [
            bytes(12) + int(t).to_bytes(2, "big") + o.tobytes()
            for t, o in zip(kept.ethertype, kept.octets, strict=True)
        ]
        ends = zip(each.sources, each.destinations, strict=True)
        is_upward = [ip_address(a.tobytes()) < ip_address(b.tobytes()) for a, b in ends]
        for side in (False, True):
            rows = zip(kept.time - EPOCH, frames, kept.size, is_upward, strict=True)
            half = [(at, f[:size].ljust(size, b"\0")) for at, f, size, up in rows if up == side]
            assert found(write(tmp_path / "half", half)) == [], (path.name, side)
