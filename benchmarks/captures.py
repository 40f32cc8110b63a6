"""`scan` on public captures and beside a plain dpkt loop, and the byte-split stage."""

import random
import timeit
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

import dpkt
import numpy as np
import pandas as pd

from benchmarks.modular_paper import STAGES, said
from benchmarks.public_data import files
from benchmarks.results import Result
from sdn_guard.captures.attackers import Labeller, parse_attacker
from sdn_guard.captures.reader import CaptureFile
from sdn_guard.captures.rows import packet_rows
from sdn_guard.captures.scan import scan
from sdn_guard.datasets.reader import read_table
from sdn_guard.evaluation.evaluate import evaluate

PACKETS, LOOPED_PACKETS, ROUNDS = 600_000, 100_000, 5
# Packets/s. Polls follow a capture's seconds, so they weigh more at the lower rate.
BUSY_RATE, FLAT_OUT_RATE = 50_000, 500_000
SPARSE_PACKETS, SPARSE_GAPS = 600, (0.02, 2, 2000)  # the gaps are in seconds
FORMATS = {"pcap": dpkt.pcap, "pcapng": dpkt.pcapng}
ROWS_PER_CAPTURE = 1500
# Whose packets are the attack, and its kind. All that reaches the victim of an inbound capture is.
ATTACKERS = {
    "CIC-DDoS-2019-SynFlood": "172.16.0.5=syn",
    "CIC-DDoS-2019-WebDDoS": "172.16.0.5=web",
    "pkt.TCP.synflood.spoofed": "0.0.0.0/0=spoofed-syn",
    "amp.TCP.reflection.SYNACK": "0.0.0.0/0=synack",
    "amp.UDP.snmp.src161": "0.0.0.0/0=snmp",
}


def run() -> Iterator[Result]:
    with TemporaryDirectory() as folder:
        for name, content in product(FORMATS, CAPTURES):
            yield speed(Path(folder, "busy"), name, content)
        yield sparse_speed(Path(folder, "sparse"))
        for path in files("pcap/attack/*"):
            blocks = scan(path)["blocks"]
            found = sorted({f"{block['victim']} {block['state']}" for block in blocks})
            first = f", first at {blocks[0]['seconds']} s" if blocks else ""
            yield Result(
                path.stem, f"{', '.join(found) or 'nothing'}{first}", "see the tests", None
            )
        for split_bytes in (False, True):
            yield from _stage(Path(folder, "packets.parquet"), split_bytes)


def write_busy_capture(path: Path, packets: int, name: str = "pcap") -> None:
    """Two hundred conversations, and for the second half a SYN flood from random sources."""
    draw, frames = random.Random(0), []
    for number in range(400):
        ends = [bytes([10, 0, 1, number // 2]), bytes([10, 0, 0, 1])][:: 1 if number % 2 else -1]
        segment = dpkt.tcp.TCP(flags=dpkt.tcp.TH_ACK, data=bytes(draw.choice((0, 200, 1400))))
        frames.append(_frame(src=ends[0], dst=ends[1], p=6, data=segment))

    def frame(number: int) -> bytes:
        is_flood = number > packets / 2 and number % 2
        return _spoofed_syn(draw) if is_flood else draw.choice(frames[: 2 + number // 500])

    _write(path, name, map(frame, range(packets)), BUSY_RATE)


def write_flood_capture(path: Path, packets: int, name: str) -> None:
    draw = random.Random(0)
    _write(path, name, (_spoofed_syn(draw) for _ in range(packets)), FLAT_OUT_RATE)


def _frame(**fields: object) -> bytes:
    return bytes(dpkt.ethernet.Ethernet(data=dpkt.ip.IP(**fields)))


_SYN = _frame(dst=bytes([10, 0, 0, 2]), p=6, data=dpkt.tcp.TCP())


def _spoofed_syn(draw: random.Random) -> bytes:
    return _SYN[:27] + draw.randbytes(3) + _SYN[30:]


def _write(path: Path, name: str, frames: Iterable[bytes], rate: float) -> None:
    with path.open("wb") as file:
        writer = FORMATS[name].Writer(file)
        for number, frame in enumerate(frames):
            writer.writepkt(frame, 1e9 + number / rate)


CAPTURES = {
    f"mixed traffic at {BUSY_RATE:,} packets/s": write_busy_capture,
    f"a flood at {FLAT_OUT_RATE:,} packets/s": write_flood_capture,
}


def _least_seconds(*works: Callable[[], object]) -> list[float]:
    """They take turns, so that a slow spell of the machine favours none."""
    rounds = [
        [timeit.timeit(work, "gc.enable()", number=1) for work in works] for _ in range(ROUNDS)
    ]
    return [min(seconds) for seconds in zip(*rounds, strict=True)]


def speed(path: Path, name: str, content: str) -> Result:
    CAPTURES[content](path, PACKETS, name)

    def scan_it() -> None:
        assert {block["victim"] for block in scan(path)["blocks"]} == {"10.0.0.2"}

    def loop() -> None:
        with path.open("rb") as file:
            frames = islice(FORMATS[name].Reader(file), LOOPED_PACKETS)
            assert len({dpkt.ethernet.Ethernet(frame).data.src for _, frame in frames}) > 100

    seconds = _least_seconds(lambda: sum(map(len, CaptureFile(path))), scan_it, loop)
    reading, scanning, plain = np.divide((PACKETS, PACKETS, LOOPED_PACKETS), seconds).tolist()
    return Result(
        f"Scanning a {name} of {PACKETS:,} packets, {content}",
        f"{scanning:,.0f} packets/s ({reading:,.0f} for reading alone) against {plain:,.0f} for a "
        f"plain dpkt loop: {scanning / plain:.1f} times",
        "10 times",
        scanning >= 10 * plain,
    )


def sparse_speed(path: Path) -> Result:
    """The same packets, each from a new source, ever further apart."""
    datagram = {"dst": bytes([10, 0, 0, 1]), "p": 17, "data": dpkt.udp.UDP(data=bytes(30))}
    frames = [_frame(src=bytes([10, 1, *n.to_bytes(2)]), **datagram) for n in range(SPARSE_PACKETS)]
    seconds = []
    for gap in SPARSE_GAPS:
        _write(path, "pcap", frames, 1 / gap)
        seconds += _least_seconds(lambda: scan(path))
    return Result(
        f"Scanning {SPARSE_PACKETS} packets",
        ", ".join(
            f"{t:.2f} s at {gap} s apart" for t, gap in zip(seconds, SPARSE_GAPS, strict=True)
        ),
        "no longer when far apart, within 25%",
        max(seconds) <= 1.25 * seconds[0],
    )


def _stage(dataset: Path, split_bytes: bool) -> Iterator[Result]:
    """Whole captures are held out: packets of one flood are near copies of each other."""
    parts = []
    for path in files("pcap/*/*"):
        if path.stem in ATTACKERS or path.parent.name == "benign":
            attackers = [parse_attacker(ATTACKERS[path.stem])] if path.stem in ATTACKERS else []
            rows = pd.concat(
                packet_rows(CaptureFile(path), Labeller(attackers), split_bytes)
            ).assign(run_id=path.stem)
            parts.append(rows.sample(min(len(rows), ROWS_PER_CAPTURE), random_state=0))
    pd.concat(parts).to_parquet(dataset, index=False)
    table = read_table(dataset)
    for split in ("stratified", "grouped"):
        facts = evaluate(table, STAGES["SVM"], split=split, folds=3).facts()
        fields = "split into bytes" if split_bytes else "whole"
        yield Result(
            f"SVM on header fields {fields}, {split}",
            f"{said(facts)}; by kind {facts['recall_by_kind']}",
            "a stage of the paper",
            None,
        )
