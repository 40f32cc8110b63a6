"""`scan` on public captures and beside a plain dpkt loop, and the byte-split stage."""

import random
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import dpkt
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

PACKETS, PACKETS_PER_SECOND = 600_000, 50_000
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
        yield _speed(Path(folder, "busy.pcap"))
        for path in files("pcap/attack/*"):
            blocks = scan(path)["blocks"]
            found = sorted({f"{block['victim']} {block['state']}" for block in blocks})
            first = f", first at {blocks[0]['seconds']} s" if blocks else ""
            yield Result(
                path.stem, f"{', '.join(found) or 'nothing'}{first}", "see the tests", None
            )
        for split_bytes in (False, True):
            yield from _stage(Path(folder, "packets.parquet"), split_bytes)


def write_busy_capture(path: Path, packets: int) -> None:
    """Two hundred conversations, and for the second half a SYN flood from random sources."""
    draw, frames = random.Random(0), []
    for number in range(400):
        ends = [bytes([10, 0, 1, number // 2]), bytes([10, 0, 0, 1])][:: 1 if number % 2 else -1]
        segment = dpkt.tcp.TCP(flags=dpkt.tcp.TH_ACK, data=bytes(draw.choice((0, 200, 1400))))
        frames.append(
            bytes(
                dpkt.ethernet.Ethernet(data=dpkt.ip.IP(src=ends[0], dst=ends[1], p=6, data=segment))
            )
        )
    syn = bytes(
        dpkt.ethernet.Ethernet(data=dpkt.ip.IP(dst=bytes([10, 0, 0, 2]), p=6, data=dpkt.tcp.TCP()))
    )
    with path.open("wb") as file:
        writer = dpkt.pcap.Writer(file)
        for number in range(packets):
            is_flood = number > packets / 2 and number % 2
            talking = frames[: 2 + number // 500]
            frame = syn[:27] + draw.randbytes(3) + syn[30:] if is_flood else draw.choice(talking)
            writer.writepkt(frame, 1e9 + number / PACKETS_PER_SECOND)


def _speed(path: Path) -> Result:
    write_busy_capture(path, PACKETS)
    moments = [time.perf_counter()]
    assert sum(map(len, CaptureFile(path))) == PACKETS
    moments.append(time.perf_counter())
    assert {block["victim"] for block in scan(path)["blocks"]} == {"10.0.0.2"}
    moments.append(time.perf_counter())
    with path.open("rb") as file:
        assert (
            len({dpkt.ethernet.Ethernet(frame).data.src for _, frame in dpkt.pcap.Reader(file)})
            > 200
        )
    moments.append(time.perf_counter())
    reading, scanning, plain = (PACKETS / (moments[at + 1] - moments[at]) for at in range(3))
    return Result(
        f"Scanning {PACKETS:,} packets",
        f"{scanning:,.0f} packets/s ({reading:,.0f} for reading alone) against {plain:,.0f} for a "
        f"plain dpkt loop: {scanning / plain:.1f} times",
        "500,000 packets/s, or 5 times",
        scanning >= 500_000 or scanning >= 5 * plain,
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
