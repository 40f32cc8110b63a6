"""File formats, compression, joined files, clocks, and the time that a scan takes."""

import bz2
import gzip
import lzma
import random
import struct
from compression import zstd
from functools import partial

import numpy as np
import pandas as pd
import pytest

from sdn_guard.captures.packets import joined
from sdn_guard.captures.reader import NO_TIME, CaptureFile
from sdn_guard.captures.records import RecordFile
from sdn_guard.captures.scan import scan
from sdn_guard.cli.main import main
from sdn_guard.core.guard import Guard
from sdn_guard.errors import UserError
from tests.capture_files import EPOCH, block, interface, packet, pcap, pcapng, section
from tests.frames import arp
from tests.test_captures import A, C, V, download, flood, paced, tcp, udp

FORMATS = {
    "pcap": pcap,
    "big-endian pcap": partial(pcap, order=">"),
    "nanoseconds": partial(pcap, magic=0xA1B23C4D),
    "modified pcap": partial(pcap, magic=0xA1B2CD34),
    "pcapng": pcapng,
    "big-endian pcapng": partial(pcapng, order=">"),
}


@pytest.fixture
def save(tmp_path):
    def save(*parts):
        (tmp_path / "capture").write_bytes(b"".join(parts))
        return tmp_path / "capture"

    return save


@pytest.fixture(scope="module")
def syns():
    return flood()


def frames_in(path):
    return [
        (round(time - EPOCH, 5), records.data[start : start + length].tobytes())
        for records in RecordFile(path)
        for start, length, time in zip(records.start, records.captured, records.time, strict=True)
    ]


@pytest.mark.parametrize("seed", range(6))
def test_any_join_of_files_gives_back_its_frames_and_none_that_they_quote(save, monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr("sdn_guard.captures.records._BATCH_BYTES", draw.randrange(100, 9000))
    monkeypatch.setattr("sdn_guard.captures.records._GUESSED_BYTES", draw.randrange(50, 3000))
    parts, expected, at = [], [], 0
    for write in draw.choices(list(FORMATS.values()), k=8):
        packets = []
        for _ in range(draw.choice((0, 1, 150))):
            at = round(at + draw.choice((0.001, 0.001, 0.5, 40_000)), 3)
            # A capture may show a capture being copied, whose records look like its own.
            quoted = write([(at, draw.randbytes(draw.randrange(30)))] * 3)
            content = draw.choice((quoted, quoted[24:], bytes(90), draw.randbytes(200), b""))
            packets.append((at, content))
        parts.append(write(packets))
        expected += packets
    assert frames_in(save(*parts)) == expected


def test_a_time_that_equals_a_magic_number_begins_no_file(save):
    packets = [(0x4D3CB2A1 - EPOCH + at, arp(A)) for at in (-1e5, 0, 0.5, 1e5)]
    assert frames_in(save(pcap(packets))) == packets


@pytest.mark.parametrize("module", [gzip, zstd, lzma, bz2])
def test_compressed_files_are_read_whole_joined_or_cut_off(save, syns, module, capsys):
    whole = module.compress(pcap(syns))
    assert frames_in(save(whole)) == frames_in(save(pcap(syns)))
    assert len(frames_in(save(whole, whole))) == 2 * len(syns)
    main(["scan", str(save(whole, whole[: len(whole) // 2]))])
    said = capsys.readouterr().out
    assert "The file is cut off" in said
    assert f"to protect {V}" in said
    with pytest.raises(UserError, match="cut off before its first packet"):
        scan(save(whole[:14]))
    with pytest.raises(UserError, match="cannot read"):
        scan(save(whole[:6], b"\xff" * 500))


def test_a_cut_off_gzip_gives_all_that_it_holds(save, syns):
    assert len(frames_in(save(gzip.compress(pcap(syns))[:-100]))) > 0.98 * len(syns)


@pytest.mark.parametrize("order", "<>")
def test_each_section_has_its_own_interfaces_and_each_interface_its_own_clock(save, order):
    ethernet, raw = tcp(A, V, 0x02), tcp(C, V, 0x02)[14:]
    path = save(
        pcapng([(0, ethernet)]),
        section(order),
        interface(101, resolution=9, order=order),
        packet(1, raw, ticks=10**9, order=order),
        block(5, bytes(12), order),
        interface(1, resolution=0x8A, offset=3600, order=order),
        packet(2.5 - 3600, ethernet, 1, ticks=1024, order=order),
        packet(4 - 3600, ethernet, 1, ticks=1024, order=order, is_old=True),
        block(3, struct.pack(f"{order}I", len(raw)) + raw, order),
    )
    capture = CaptureFile(path)
    packets = joined(list(capture))
    assert packets.time - EPOCH == pytest.approx([0, 1, 2.5, 4], abs=1e-5)
    assert packets.octets[:, 15].tolist() == [1, 3, 1, 1]
    assert (capture.unread, capture.clock.steps_back) == ({NO_TIME: 1}, 0)


@pytest.mark.parametrize(
    "damaged",
    [
        packet(0, arp(A))[:4] + bytes(4) + packet(0, arp(A))[8:],
        packet(0, arp(A))[:-4] + bytes(4),
        packet(0, arp(A), interface=1),
        block(6, bytes(12) + b"\xff" * 8),
        block(1, b"\1"),
    ],
    ids=["length", "second length", "interface", "packet's length", "description"],
)
def test_damage_in_the_middle_is_an_error_that_says_where(save, damaged):
    with pytest.raises(UserError, match="damaged after packet 4"):
        scan(save(pcapng([(0, arp(A))] * 4), damaged, packet(0, arp(A))))
    with pytest.raises(UserError, match="damaged after packet 4"):
        scan(save(pcap([(0, arp(A))] * 4), b"\xff" * 99))


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_damage_anywhere_never_crashes(save, syns, write):
    whole, draw, outcomes = write(syns[:5]), random.Random(0), set()
    for _ in range(300):
        at = draw.randrange(len(whole))
        path = save(whole[:at], draw.randbytes(2), whole[at + 2 : draw.choice((None, at + 40))])
        try:
            outcomes.add(sum(map(len, CaptureFile(path))))
        except UserError:
            outcomes.add(None)
    assert {None, 4, 5} <= outcomes <= {None, *range(6)}


def test_joined_captures_are_laid_end_to_end_and_a_block_keeps_its_true_time(save, syns, capsys):
    path = save(pcap([(100 + at, f) for at, f in sorted(download())] + syns))
    result = scan(path)
    (only,) = result["blocks"]
    assert (only["source"], result["clock_steps_back"]) == (A, 1)
    assert result["seconds"] == pytest.approx(2, abs=0.01)
    assert only["time"] - EPOCH == pytest.approx(only["seconds"] - 1, abs=0.01)
    main(["scan", str(path)])
    assert "The clock goes back 1 time" in capsys.readouterr().out


@pytest.mark.parametrize("error", [-EPOCH + 5, -60, 60, 1e8])
@pytest.mark.parametrize("is_wrong", [lambda n: n % 2, lambda n: n // 40 % 2, lambda n: n == 300])
def test_stamps_from_a_second_clock_neither_hide_nor_swell_a_flood(save, syns, error, is_wrong):
    packets = [(at + error * is_wrong(n), f) for n, (at, f) in enumerate(syns)]
    blocks = scan(save(pcap(packets)))["blocks"]
    assert {(each["source"], each["state"]) for each in blocks} == {(A, "confirmed")}
    assert blocks[-1]["packet_rate"] == pytest.approx(1500, rel=0.3)


def test_a_reversed_capture_keeps_its_length(save):
    capture = CaptureFile(save(pcap(paced(lambda _: arp(A), 100, 30)[::-1])))
    assert sum(map(len, capture)) == 3000
    assert capture.clock.seconds == pytest.approx(30, abs=2.1)


@pytest.mark.parametrize("count", [0, 1, 60])
def test_a_capture_too_short_to_judge_says_so(save, count, capsys):
    path = save(pcap([(n / 6000, tcp(f"10.1.0.{n}", V, 0x02)) for n in range(count)]))
    assert scan(path)["too_short"]
    main(["scan", str(path)])
    assert "too short to judge" in capsys.readouterr().out


@pytest.mark.parametrize("gap", [0.5, 10, 2000])
def test_the_work_follows_the_packets_and_not_the_captures_length(save, monkeypatch, gap):
    ticks, tick = [], Guard.tick
    monkeypatch.setattr(Guard, "tick", lambda guard, now: ticks.append(now) or tick(guard, now))
    packets = [(n * gap, udp(f"10.1.0.{n % 200}", V, 5000, 427, b"?")) for n in range(400)]
    result = scan(save(pcap(packets)))
    assert (result["blocks"], result["too_short"]) == ([], False)
    assert len(ticks) < len(packets) / 2


@pytest.mark.parametrize("gap", [0.3, 7, 2000])
def test_a_flood_amid_light_traffic_is_found_as_soon_and_at_its_rate(save, syns, gap):
    light = [(n * gap, tcp(A, V, 0x02)) for n in range(-50, 50)]
    (alone,) = scan(save(pcap(syns)))["blocks"]
    (amid,) = scan(save(pcap(sorted(light + syns))))["blocks"]
    assert amid["time"] == pytest.approx(alone["time"], abs=0.11)
    assert amid["packet_rate"] == pytest.approx(1500, rel=0.1)


def test_sparse_packets_each_get_their_row_with_a_window_of_one_poll(save, tmp_path):
    path = save(pcap([(n * 20.0, udp(A, V, 5000, 427, b"?")) for n in range(12)]))
    main(["dataset", "convert", str(path), "-o", str(tmp_path / "rows.csv")])
    rows = pd.read_csv(tmp_path / "rows.csv")
    assert rows["pktcount"].round().tolist() == [1] * 12
    assert (rows["pktrate"] >= 1).all()
    assert (np.abs(rows["dt"] - EPOCH - np.arange(12) * 20) < 1).all()
