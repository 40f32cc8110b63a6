"""How many labelled rows `dataset generate` makes with its defaults."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.results import Result
from sdn_guard.lab.dataset import Recipe, generate


def run() -> Iterator[Result]:
    with TemporaryDirectory() as folder:
        path, began = Path(folder, "rows.csv"), time.monotonic()
        generate(path, Recipe(seed=1), overwrite=False, say=lambda _: None)
        seconds, rows = time.monotonic() - began, pd.read_csv(path)
    distinct = len(rows.drop_duplicates(["run_id", "flow_id", "dt"]))
    yield Result(
        "Dataset generation",
        f"{len(rows):,} rows in {seconds:.0f} s, {len(rows) - distinct} of them copies",
        "100,000 distinct rows within 300 s",
        distinct == len(rows) >= 100_000 and seconds <= 300,
    )
