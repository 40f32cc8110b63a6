"""Other people's data, in the folder that DATA names. docs/evaluation.md gives its layout."""

import os
from pathlib import Path
from typing import Any

from sdn_guard.errors import UserError

FOLDER = Path(os.environ.get("DATA") or "../shared/data")
AHUJA, CIC = "ahuja/dataset_sdn.csv", "cicddos2019/*.parquet"
KDD_TRAIN, KDD_TEST = "nsl_kdd/KDDTrain+.txt", "nsl_kdd/KDDTest+.txt"


def files(pattern: str) -> list[Path]:
    if not (found := sorted(FOLDER.glob(pattern))):
        raise UserError(f"this needs the public data {FOLDER / pattern}")
    return found


def percents(facts: dict[str, Any], *names: str) -> str:
    return ", ".join(f"{name} {facts[name]:.3%}" for name in names)
