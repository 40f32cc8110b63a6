"""Apply a model to a file, a part at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdn_guard.datasets.formats import check_same_meanings
from sdn_guard.datasets.layout import Layout
from sdn_guard.detectors.model import Model
from sdn_guard.errors import UserError
from sdn_guard.output.text import as_cell


def _parts(model: Model, path: Path | str) -> Iterator[pd.DataFrame]:
    layout = Layout(path)
    check_same_meanings(model.feature_set, "the model", layout.format, path)
    return layout.feature_batches(model.features)


def predict_file(model: Model, path: Path | str) -> Iterator[pd.DataFrame]:
    """`row` numbers the file's rows of data from 1, so the output lines up with the input."""
    done = 0
    for features in _parts(model, path):
        numbers = done + 1 + np.arange(len(features))
        yield pd.DataFrame({"row": numbers, **model.verdicts(features)}).round(4)
        done += len(features)


def write_csv(part: pd.DataFrame, file: IO[str], has_header: bool) -> None:
    for name in part.select_dtypes(exclude=["number", "bool"]):
        part = part.assign(**{name: part[name].astype("category").map(as_cell)})
    part.to_csv(file, index=False, header=has_header, lineterminator="\n")


def find_row(model: Model, path: Path | str, number: int) -> NDArray[np.float32]:
    done = 0
    for features in _parts(model, path):
        if number <= done + len(features):
            row: NDArray[np.float32] = features.to_numpy()[number - done - 1]
            return row
        done += len(features)
    raise UserError(f"{path} has no row {number}: it has {done:,}")
