"""How many labelled rows `dataset generate` makes with its defaults."""

import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.results import Result
from sdn_guard.lab.dataset import Recipe, generate
from sdn_guard.output.text import quietly

RECORDING = Path("build/recording.parquet")  # kept, for the benchmarks that train on lab data


def record() -> None:
    RECORDING.parent.mkdir(exist_ok=True)
    generate(RECORDING, Recipe(), overwrite=True, say=quietly)


def run() -> Iterator[Result]:
    began = time.monotonic()
    record()
    seconds, rows = time.monotonic() - began, pd.read_parquet(RECORDING)
    distinct = len(rows.drop_duplicates(["run_id", "flow_id", "dt"]))
    yield Result(
        "Labelled rows from `dataset generate`",
        f"{len(rows):,} rows in {seconds:.0f} s, {len(rows) - distinct} of them copies",
        "100,000 distinct rows within 300 s",
        distinct == len(rows) >= 100_000 and seconds <= 300,
    )
