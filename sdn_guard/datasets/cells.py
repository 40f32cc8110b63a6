"""Read cells as numbers or as text, and name the cell when one is neither."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sdn_guard.errors import UserError

_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
# Such as 1,234, 1 234, (5) or 3 ms: a number, to be refused and not taken for a name.
_UNIT = r"[-%)$€£?]|[kmg]?(b|bytes?|bits?|bps|pps)(/s)?|[mµun]?s(ec)?|[kmh]|min|pkts|packets"
_ADORNED = rf"^[-+\x{{2212}}($€£]{{0,2}}(\d{{1,3}}([.,'\pZ]\d{{3}})+|\d+)([.,]\d+)?\pZ?({_UNIT})?$"
IPV4 = r"(\d{1,3}\.){3}\d{1,3}"
_ZERO = r"^0*\.?0*$"
_MISSING = ["", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "#div/0!", "#num!"]


def is_number(text: str) -> bool:
    return bool(re.match(_NUMBER, text.strip().lower()))


def is_missing(text: str) -> bool:
    return text.strip().lower() in _MISSING


class NotNumbers(UserError):
    """Columns of one file that should hold numbers, each with its first cell that does not."""

    def __init__(self, path: Path, faults: Mapping[str, str]) -> None:
        self.path, self.faults = path, faults
        lines = "".join(f"\n  {fault}" for fault in faults.values())
        super().__init__(
            f"{path} has text in {len(faults)} columns of numbers:{lines}"
            if len(faults) > 1
            else f"{path}, {lines.strip()}"
        )


@dataclass(frozen=True)
class Batch:
    path: Path
    names: Sequence[str]
    rows: NDArray[np.int64]
    columns: Sequence[Any]  # Arrow arrays
    has_decimal_comma: bool

    def __len__(self) -> int:
        return len(self.rows)

    def fault(self, at: int, column: int, what: str) -> UserError:
        return UserError(f"{self.path}, {self._place(at, column)}: {what}")

    def _place(self, at: int, column: int) -> str:
        return f"row {self.rows[at]}, column {self.names[column].removeprefix('column ')}"

    def take(self, kept: NDArray[np.intp]) -> Batch:
        return replace(self, rows=self.rows[kept], columns=[c.take(kept) for c in self.columns])

    def is_plain(self, column: int) -> bool:
        kind = self.columns[column].type
        return not (pa.types.is_nested(kind) or pa.types.is_binary(kind))

    def without_blank_rows(self, header: Sequence[str]) -> Batch:
        """A cell that repeats its column's header counts as blank, unless that is a number."""
        blank = np.arange(len(self))
        for at in filter(self.is_plain, range(len(header))):
            nothing = ["", None, None if is_number(header[at]) else header[at].strip().lower()]
            is_blank = pc.is_in(_tidy(self.columns[at].take(blank)), pa.array(nothing))
            if not len(blank := blank[is_blank.to_numpy(zero_copy_only=False)]):
                return self
        return self.take(np.delete(np.arange(len(self)), blank))

    def texts(self, column: int) -> pd.Categorical:
        """In lower case. Equal numbers are spelt alike, and empty cells are missing."""
        encoded = pc.dictionary_encode(self.columns[column].cast(pa.string()))
        spelt = [self._spelling(text) for text in _tidy(encoded.dictionary).to_pylist()]
        codes, values = pd.factorize(np.array([*spelt, None], object))
        indices = pc.fill_null(encoded.indices, -1).to_numpy()
        return pd.Categorical.from_codes(codes[indices], pd.Index(values, dtype=object))

    def is_mostly_numbers(self, column: int) -> bool:
        """Zeros do not count: Edge-IIoTset, for one, fills the gaps in its text with them."""
        with suppress(pa.ArrowException):
            _floats(self.columns[column])
            return True
        values, counts = pc.value_counts(self.columns[column].cast(pa.string())).flatten()
        cells = pc.replace_substring_regex(self._number_texts(values), f"^{IPV4}$", "address")
        filled, numbers, zeros = (
            pc.sum(counts.filter(pc.match_substring_regex(cells, pattern)), min_count=0).as_py()
            for pattern in ("", f"{_NUMBER}|{_ADORNED}|{_ZERO}", _ZERO)
        )
        return bool(numbers - zeros >= filled - numbers)

    def all_match(self, column: int, pattern: str) -> bool:
        """Whether there are cells that match, and the others are all empty or zero."""
        cells = pc.unique(_tidy(self.columns[column])).drop_null()
        is_gap = pc.or_(pc.is_in(cells, pa.array(_MISSING)), pc.match_substring_regex(cells, _ZERO))
        matches = pc.match_substring_regex(cells.filter(pc.invert(is_gap)), f"^({pattern})$")
        return bool(pc.all(matches).as_py())

    def numbers(self, column: int, words: Mapping[str, int] | None = None) -> NDArray[np.float64]:
        """NaN for an empty cell. `words` may stand for numbers."""
        cells = self.columns[column]
        if not self.has_decimal_comma:
            with suppress(pa.ArrowException):
                return _floats(cells)
        encoded = pc.dictionary_encode(self.columns[column].cast(pa.string()))
        cells = self._number_texts(encoded.dictionary)
        for word, number in (words or {}).items():
            cells = pc.if_else(pc.equal(cells, word), str(number), cells)
        is_text = pc.invert(pc.match_substring_regex(cells, _NUMBER)).take(encoded.indices)
        if (at := pc.index(is_text, True).as_py()) >= 0:
            text = str(self.columns[column][at].as_py())[:40]
            fault = f"{self._place(at, column)}: {text!r} is not a number"
            raise NotNumbers(self.path, {self.names[column]: fault})
        return _floats(cells.cast(pa.float64()).take(encoded.indices))

    def _number_texts(self, cells: Any) -> Any:
        cells = _tidy(cells)
        if self.has_decimal_comma:
            # Beside decimal commas, 1.234 may mean a thousand times more, and must not pass.
            cells = pc.replace_substring_regex(cells, r"^([-+]?[1-9]\d{0,2}\.\d{3})$", r"\1?")
            cells = pc.replace_substring(cells, ",", ".")
        return pc.if_else(pc.is_in(cells, pa.array(_MISSING)), None, cells)

    def _spelling(self, text: str) -> str | None:
        number = text.replace(",", ".") if self.has_decimal_comma else text
        if text in ("", "nan"):
            return None
        return f"{float(number):.15g}" if not text.isdigit() and is_number(number) else text


def _tidy(cells: Any) -> Any:
    return pc.utf8_lower(pc.utf8_trim_whitespace(cells.cast(pa.string())))


def _floats(cells: Any) -> NDArray[np.float64]:
    cells[:8].cast(pa.float64(), safe=False)  # Arrow is slow to fail on a long column of words
    floats: NDArray[np.float64] = cells.cast(pa.float64(), safe=False).to_numpy(False)
    return floats
