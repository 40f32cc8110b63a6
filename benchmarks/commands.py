"""Each offline command with each detector, on a small input, a usual one and ten times that."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd

from benchmarks.captures import write_busy_capture
from benchmarks.dataset_speed import RECORDING, record
from benchmarks.public_data import AHUJA, files, write_ahuja_times_ten
from benchmarks.results import Result
from sdn_guard.datasets.reader import read_table
from sdn_guard.datasets.writer import DatasetWriter
from sdn_guard.detectors.catalogue import OURS
from sdn_guard.evaluation.training import train

SMALL, USUAL = 1000, 100_000
DETECTORS = os.environ.get("DETECTORS", "").split() or list(OURS)
# The command, less what a Python program pays only once: starting, and importing.
_TIMED = """
import re, sys, time
from sdn_guard.cli.main import main
import sdn_guard.{module}
began = time.perf_counter()
main(sys.argv[1:])
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(time.perf_counter() - began, int(peak) / 1e3, file=sys.stderr)
"""
_MODULES = {
    "train": "evaluation.training",
    "evaluate": "evaluation.evaluate",
    "predict": "evaluation.prediction",
    "scan": "captures.scan",
}


class Timing(NamedTuple):
    command_line: float
    python: float
    megabytes: float


def run() -> Iterator[Result]:
    if not RECORDING.exists():
        record()
    with TemporaryDirectory() as name:
        folder = Path(name)
        tables = [folder / "small.csv", *files(AHUJA), folder / "large.csv"]
        write_ahuja_times_ten(tables[2]).sample(SMALL).sort_index().to_csv(tables[0], index=False)
        for detector in DETECTORS:
            yield from _learning(detector, tables, folder)
        yield from _scanning(folder)
        yield _writing(folder / "rows.parquet")


def _learning(detector: str, tables: list[Path], folder: Path) -> Iterator[Result]:
    models = [folder / f"{detector}{size}.json" for size in range(len(tables))]
    chosen, verdicts = ["--detector", detector], ["--overwrite", "-o", str(folder / "out.csv")]
    yield _growth(
        "train", detector, [[t, *chosen, "-o", m] for t, m in zip(tables, models, strict=True)]
    )
    yield _growth("evaluate", detector, [[t, *chosen, "--folds", "2"] for t in tables])
    yield _growth("predict", detector, [[models[1], table, *verdicts] for table in tables])


def _scanning(folder: Path) -> Iterator[Result]:
    captures = [folder / f"{packets}.pcap" for packets in (SMALL, USUAL, 10 * USUAL)]
    for path in captures:
        write_busy_capture(path, int(path.stem))
    pd.read_parquet(RECORDING).head(USUAL // 2).to_parquet(folder / "lab.parquet")
    table, model = read_table(folder / "lab.parquet"), folder / "live.json"
    for detector in DETECTORS:
        train(table, detector).save(model)
        yield _growth("scan", detector, [[path, "--model", model] for path in captures])


def _writing(path: Path) -> Result:
    """`dataset generate` runs on the lab's clock. Only saving its runs can grow faster."""
    runs, seconds = [rows for _, rows in pd.read_parquet(RECORDING).groupby("run_id")], []
    for repeats in (1, 10):
        began = time.perf_counter()
        with DatasetWriter(path, overwrite=True) as writer:
            for rows in runs * repeats:
                writer.append(rows, {})
        seconds.append(time.perf_counter() - began)
    return Result(
        f"Saving the {len(runs)} runs of a usual dataset, and ten times as many",
        f"{seconds[0]:.1f} s and {seconds[1]:.1f} s",
        "15 times as long",
        seconds[1] <= 15 * seconds[0],
    )


def _growth(command: str, detector: str, runs: Sequence[Sequence[str | Path]]) -> Result:
    timings = _, usual, large = [_time(command, arguments) for arguments in runs]
    return Result(
        f"`{command}` with {detector}",
        "; ".join(f"{t.command_line:.1f} s ({t.python:.2f} s within Python)" for t in timings)
        + f"; {usual.megabytes:.0f} MB, then {large.megabytes:.0f}",
        "ten times the input in 15 times as long",
        large.python <= 15 * usual.python,
    )


def _time(command: str, arguments: Sequence[str | Path]) -> Timing:
    line = [sys.executable, "-c", _TIMED.format(module=_MODULES[command]), command, *arguments]
    began, done = time.perf_counter(), subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Timing(time.perf_counter() - began, *map(float, done.stderr.split()[-2:]))
