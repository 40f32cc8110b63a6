"""One CSV or Parquet file, as batches of cells that know their row numbers."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
import zipfile
import zlib
from collections import Counter as Tally
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from sdn_guard.datasets.cells import Batch, is_number
from sdn_guard.errors import UserError

MAX_COLUMNS, MAX_LINE_CHARACTERS = 5000, 1 << 20
_LINES_TO_INSPECT = 200
_BATCH_BYTES, _BATCH_ROWS = 2 << 20, 1 << 16
_SEPARATORS = ",;\t|"
_DECIMAL_COMMA = re.compile(r"\s*[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))([eE][-+]?\d+)?\s*")
_DAMAGE = (OSError, EOFError, csv.Error, pa.ArrowException, zipfile.BadZipFile, lzma.LZMAError)
# Given a first row that is data, the names of its columns.
Namer = Callable[[Sequence[str]], list[str] | None]


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise UserError(f"{path} holds {len(names)} files: unpack it, and name those to read")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


class Sheet:
    """Rows are numbered as an editor shows them: by line in CSV, and from 1 in Parquet."""

    def __init__(self, path: Path, name_columns: Namer) -> None:
        self.path = path
        self._has_decimal_comma = False
        self._is_parquet = path.suffix.lower() in (".parquet", ".pq")
        with self._explained():
            if path.exists() and not path.is_file():  # it is opened more than once
                raise UserError(f"{path} is a folder or a pipe: name a file")
            if self._is_parquet:
                names = parquet.read_schema(path).names
            else:
                names = self._inspect(name_columns)
        if len(names) > MAX_COLUMNS:
            raise UserError(f"{path} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
        self.names = [" ".join(name.split()) for name in names]

    def batches(self) -> Iterator[Batch]:
        """Rows with nothing in them are passed over."""
        is_empty = True
        with self._explained():
            for rows, columns in self._read_parquet() if self._is_parquet else self._read_csv():
                batch = Batch(self.path, self.names, rows, columns, self._has_decimal_comma)
                if len(batch := batch.without_blank_rows()):
                    is_empty = False
                    yield batch
        if is_empty:
            raise UserError(f"{self.path} has no rows")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:
            raise UserError(f"{self.path} is not UTF-8 text: save it as CSV in UTF-8") from None
        except (*_DAMAGE, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise UserError(f"cannot read {self.path}: {cause}") from error

    def _open(self) -> IO[bytes]:
        opener = _OPENERS.get(self.path.suffix.lower())
        return opener(self.path) if opener else self.path.open("rb")

    def _inspect(self, name_columns: Namer) -> list[str]:
        with io.TextIOWrapper(self._open(), encoding="utf-8-sig") as text:
            lines = iter(lambda: text.readline(MAX_LINE_CHARACTERS), "")
            head = list(itertools.islice(lines, _LINES_TO_INSPECT))
        if not "".join(head).strip():
            raise UserError(f"{self.path} is empty")
        # The right separator cuts most lines into the same, large number of cells.
        parsed = {s: [next(csv.reader([line], delimiter=s)) for line in head] for s in _SEPARATORS}
        shapes = {separator: _usual_width(rows) for separator, rows in parsed.items()}
        self._separator = max(shapes, key=shapes.__getitem__)
        rows, width = parsed[self._separator], shapes[self._separator][1]
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        first = next((at for at, count in enumerate(filled) if count > max(width / 2, 1)), None)
        if first is None:
            raise UserError(f"{self.path} is not a table: no line has several columns")
        cells = itertools.chain.from_iterable(rows[first:])
        self._has_decimal_comma = any(map(_DECIMAL_COMMA.fullmatch, cells))
        if names := name_columns(rows[first]):
            self._lines_above = first
            return names
        if sum(map(is_number, rows[first])) > len(rows[first]) / 2:
            raise UserError(f"{self.path} has no header: row {first + 1} holds numbers, not names")
        self._lines_above = first + 1
        return rows[first]

    def _read_parquet(self) -> Iterator[tuple[Any, list[Any]]]:
        done = 0
        with parquet.ParquetFile(self.path) as file:
            for batch in file.iter_batches(_BATCH_ROWS):
                yield done + 1 + np.arange(len(batch)), batch.columns
                done += len(batch)

    def _read_csv(self) -> Iterator[tuple[Any, list[Any]]]:
        blank: list[int] = []  # lines with the wrong number of cells, and nothing in them
        faults: list[str] = []

        def on_ragged_row(row: Any) -> str:
            if not row.text.strip(f'{self._separator} \t"\x1a'):
                blank.append(row.number)
                return "skip"
            faults.append(
                f"{self.path}, row {row.number}: {row.actual_columns} cells, "
                f"where the header has {row.expected_columns}"
            )
            return "error"

        keys, done = [str(at) for at in range(len(self.names))], self._lines_above
        try:
            with self._open() as file:
                for batch in arrow_csv.open_csv(
                    file,
                    arrow_csv.ReadOptions(
                        use_threads=False,
                        block_size=_BATCH_BYTES,
                        skip_rows=done,
                        column_names=keys,
                    ),
                    arrow_csv.ParseOptions(
                        delimiter=self._separator,
                        newlines_in_values=True,
                        ignore_empty_lines=False,
                        invalid_row_handler=on_ragged_row,
                    ),
                    arrow_csv.ConvertOptions(
                        column_types=dict.fromkeys(keys, pa.string()),
                        null_values=[""],
                        strings_can_be_null=True,
                    ),
                ):
                    lines = done + 1 + np.arange(len(batch) + len(blank))
                    rows = lines[~np.isin(lines, blank)][: len(batch)]
                    done = int(rows.max(initial=done))
                    blank[:] = [line for line in blank if line > done]
                    yield rows, batch.columns
        except pa.ArrowInvalid as error:
            if faults:
                raise UserError(faults[0]) from None
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """How many of the rows have the commonest number of cells, and that number."""
    widths = Tally(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))
