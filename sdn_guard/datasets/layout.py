"""Which of a file's columns is which."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdn_guard.datasets import formats
from sdn_guard.datasets.cells import Batch
from sdn_guard.datasets.sheet import Sheet
from sdn_guard.errors import UserError, suggest

MAX_VALUES = 100  # of a text column; each becomes a feature, `column=value`
_ADDRESS = r"(\d{1,3}\.){3}\d{1,3}|([0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}"
_ENOUGH_ROWS = 20  # to tell anything from a column's content


class Columns(NamedTuple):
    """The offered columns, in the file's order, and the others with the reason for each."""

    is_text: dict[str, bool]
    left_out: dict[str, str]


class Layout:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.sheet = Sheet(self.path, formats.name_columns)
        self.format = known = formats.recognise(self.sheet.names)
        spelling = {known.key(name): name for name in (*known.numbers, *known.left_out)}
        self.names = [spelling.get(known.key(name), name) for name in self.sheet.names]
        self._positions: dict[str, int] = {}
        for at, name in enumerate(self.names):
            key = known.key(name)
            if self._positions.setdefault(key, at) == at or not key:
                continue
            if known is not formats.CIC:  # it repeats Fwd Header Length
                raise UserError(f"{path} has two columns called {name}")
            self.names[at] = f"{name}.1"

    def has(self, *names: str) -> bool:
        return all(self.format.key(name) in self._positions for name in names)

    def position(self, name: str) -> int:
        if not self.has(name):
            raise UserError(f"{self.path} has no column {name}{suggest(name, self.names)}")
        return self._positions[self.format.key(name)]

    def label(self, asked: str | None) -> str:
        name = asked or next(filter(self.has, self.format.labels), None)
        if name is None:
            raise UserError(f"{self.path} has no column called label: name one with --label")
        return self.names[self.position(name)]

    def columns(self, include: Collection[str], not_features: dict[str, str]) -> Columns:
        """Judged by names, and by the first rows."""
        known, first = self.format, next(self.sheet.batches())
        wanted = set(map(self.position, include))
        given = {self.position(name): reason for name, reason in not_features.items()}
        columns = Columns({}, {})
        for at, name in enumerate(self.names):
            reason = given.get(at) or (None if first.is_plain(at) else "holds lists or bytes")
            is_text = not (reason or name in known.numbers or first.is_mostly_numbers(at))
            if not reason and at not in wanted and name not in known.numbers:
                reason = known.left_out.get(name) or formats.reason_by_name(name)
                reason = reason or _reason_by_content(first, at, is_text)
            if reason:
                columns.left_out[name or f"column {at + 1}"] = reason
            else:
                columns.is_text[name] = is_text
        return columns

    def numbers(self, batch: Batch, name: str) -> NDArray[np.float32]:
        words = formats.PROTOCOL_NUMBERS if "proto" in name.lower() else None
        with np.errstate(over="ignore"):
            return batch.numbers(self.position(name), words).astype(np.float32)

    def source_of(self, feature: str) -> tuple[str, str | None]:
        """The column that a feature comes from and, if that is text, the value that it marks."""
        column, _, value = feature.partition("=")
        name, marked = (feature, None) if self.has(feature) or not value else (column, value)
        return self.names[self.position(name)], marked

    def check_meanings(self, batch: Batch) -> None:
        if self.has("feature_set") and self.format.feature_set:
            found = batch.texts(at := self.position("feature_set"))
            if (is_other := np.asarray(found != self.format.feature_set)).any():
                row = int(is_other.argmax())
                expected = f"this release reads {self.format.feature_set}"
                raise batch.fault(row, at, f"the feature set is {found[row]}, and {expected}")

    def frame(
        self,
        features: Sequence[str],
        rows: int,
        numbers: Callable[[str], NDArray[np.float32]],
        texts: Callable[[str], pd.Categorical],
    ) -> pd.DataFrame:
        """These features, from the columns that the two functions give. Infinities are missing."""
        matrix = np.empty((rows, len(features)), np.float32, order="F")
        for into, (column, value) in zip(matrix.T, map(self.source_of, features), strict=True):
            into[:] = numbers(column) if value is None else texts(column) == value
            into[np.isinf(into)] = np.nan
        return pd.DataFrame(matrix, columns=list(features), copy=False)

    def texts(self, batch: Batch, name: str) -> pd.Categorical:
        return batch.texts(self.position(name))

    def feature_batches(self, features: Sequence[str]) -> Iterator[pd.DataFrame]:
        for batch in self.sheet.batches():
            self.check_meanings(batch)
            texts = cache(partial(self.texts, batch))
            yield self.frame(features, len(batch), partial(self.numbers, batch), texts)


def _reason_by_content(first: Batch, at: int, is_text: bool) -> str | None:
    if is_text:
        values = first.texts(at).categories
        if values.str.fullmatch(_ADDRESS).all():
            return formats.ADDRESS
        is_unique = len(values) == len(first) >= _ENOUGH_ROWS
        return formats.ID if is_unique or len(values) > MAX_VALUES else None
    is_counting = len(first) >= _ENOUGH_ROWS and (np.diff(first.numbers(at)) == 1).all()
    return formats.ROW if is_counting else None
