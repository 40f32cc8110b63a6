"""Other people's data, in the folder that DATA names. docs/evaluation.md gives its layout."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from sdn_guard.errors import UserError

FOLDER = Path(os.environ.get("DATA") or "../shared/data")
AHUJA, CIC = "ahuja/dataset_sdn.csv", "cicddos2019/*.parquet"
KDD_TRAIN, KDD_TEST = "nsl_kdd/KDDTrain+.txt", "nsl_kdd/KDDTest+.txt"
_COUNTERS = (
    "pktcount",
    "bytecount",
    "pktperflow",
    "byteperflow",
    "packetins",
    "tx_bytes",
    "rx_bytes",
)


def files(pattern: str) -> list[Path]:
    if not (found := sorted(FOLDER.glob(pattern))):
        raise UserError(f"this needs the public data {FOLDER / pattern}")
    return found


def percents(facts: dict[str, Any], *names: str) -> str:
    return ", ".join(f"{name} {facts[name]:.3%}" for name in names)


def write_ahuja_times_ten(path: Path) -> pd.DataFrame:
    """Each copy is a set of new runs with its counters scaled, so that none merges with another.

    Gives the original.
    """
    original = pd.read_csv(files(AHUJA)[0])
    for copy in range(10):
        scaled = {name: (original[name] * (1 + copy / 101)).round() for name in _COUNTERS}
        changed = original.assign(dt=original["dt"] + copy * 10**6, **scaled)
        changed.to_csv(path, mode="a", header=not copy, index=False)
    return original
