"""One file of any type, as batches of cells that know their row numbers."""

import csv
import io
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv
from pyarrow import json as arrow_json
from pyarrow import parquet

from sdn_guard.datasets import workbook
from sdn_guard.datasets.cells import Batch
from sdn_guard.datasets.dialects import Dialect, find_dialect, is_json_lines, read_head
from sdn_guard.datasets.text import (
    DAMAGE,
    MAX_LINE_CHARACTERS,
    open_text,
    whole_rows,
    without_marks,
)
from sdn_guard.errors import UserError

MAX_COLUMNS = 5000
_BATCH_BYTES, _BATCH_ROWS = 2 << 20, 1 << 16
type Parts = Iterator[tuple[Any, list[Any]]]  # row numbers, and Arrow arrays


class Sheet:
    """Rows are numbered as an editor shows them: by line in text, and from 1 in Parquet.

    The columns of a file with no header are called `column 1`, `column 2` and so on.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._read: Callable[[], Parts]
        with self._explained():
            if path.exists() and not path.is_file():  # it is opened more than once
                raise UserError(f"{path} is a folder or a pipe: name a file")
            dialect = self._inspect()
        if (width := len(dialect.first_row)) > MAX_COLUMNS:
            raise UserError(f"{path} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
        self._dialect = dialect
        self.has_header, self.first_row = dialect.names is not None, dialect.first_row
        names = dialect.names or [f"column {place}" for place in range(1, width + 1)]
        self.names = [" ".join(name.split()) for name in names]

    def batches(self) -> Iterator[Batch]:
        """Rows with nothing in them are passed over, and so is the header where it comes again."""
        is_empty = True
        header = self._dialect.names or [""] * len(self.names)
        with self._explained():
            for rows, columns in self._read():
                batch = Batch(self.path, self.names, rows, columns, self._dialect.has_decimal_comma)
                if len(batch := batch.without_blank_rows(header)):
                    is_empty = False
                    yield batch
        if is_empty:
            raise UserError(f"{self.path} has no rows")

    @cached_property
    def first_batch(self) -> Batch:
        return next(self.batches())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (*DAMAGE, csv.Error, pa.ArrowException) as error:
            cause = getattr(error, "strerror", None) or error
            raise UserError(f"cannot read {self.path}: {cause}") from error

    def _inspect(self) -> Dialect:
        """Chooses the way to read the file."""
        suffix = self.path.suffix.lower()
        if suffix in (".parquet", ".pq"):
            self._read = self._read_parquet
            names = parquet.read_schema(self.path).names
            return Dialect(names, names, lines_above=0)
        opened: Callable[[], IO[str]] = partial(open_text, self.path)
        if suffix in workbook.SUFFIXES:
            opened = partial(io.StringIO, workbook.as_csv(self.path))
        with opened() as text:
            head, rest = read_head(text)
            if not is_json_lines(head):
                self._read = partial(self._read_separated, opened)
                return find_dialect(self.path, head, rest)
        # Zeek leaves out a field that is unset, so only the whole log shows the columns.
        with opened() as text:
            whole = arrow_json.read_json(_for_arrow(without_marks(text.read())))
        self._read = partial(_read_json, whole)
        return Dialect(whole.column_names, whole.column_names, lines_above=0)

    def _read_parquet(self) -> Parts:
        done = 0
        with parquet.ParquetFile(self.path) as file:
            for batch in file.iter_batches(_BATCH_ROWS):
                yield done + 1 + np.arange(len(batch)), batch.columns
                done += len(batch)

    def _read_separated(self, opened: Callable[[], IO[str]]) -> Parts:
        dialect = self._dialect
        with opened() as text, ThreadPoolExecutor(1) as ahead:
            for _ in range(done := dialect.lines_above):
                text.readline(MAX_LINE_CHARACTERS)
            pieces = map(dialect.rewrite, whole_rows(text, _BATCH_BYTES, dialect.quote))
            prepared = map(_for_arrow, filter(None, pieces))
            coming = ahead.submit(next, prepared, None)  # is unpacked while this one is parsed
            while (piece := coming.result()) is not None:
                coming = ahead.submit(next, prepared, None)
                rows, columns, done = self._parse(piece, done)
                yield rows, [_unpadded(cells, dialect) for cells in columns]

    def _parse(self, piece: Any, above: int) -> tuple[Any, list[Any], int]:
        """The row numbers and columns of a piece below `above` lines, and where it ends."""
        dialect = self._dialect
        blank: list[int] = []  # lines with the wrong number of cells, and nothing in them
        faults: list[str] = []

        def on_ragged_row(row: Any) -> str:
            if not row.text.strip(f'{dialect.separator} \t"\x1a'):
                blank.append(row.number - 1)
                return "skip"
            first = "the header" if self.has_header else "the first row"
            faults.append(
                f"{self.path}, row {above + row.number}: {row.actual_columns} cells, "
                f"where {first} has {row.expected_columns}"
            )
            return "error"

        keys = [str(at) for at in range(len(self.names))]
        try:
            table = arrow_csv.read_csv(
                piece,
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=piece.size(), column_names=keys
                ),
                arrow_csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char=dialect.quote or False,
                    escape_char=dialect.escape or False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_ragged_row,
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(keys, pa.string()),
                    null_values=dialect.empty,
                    check_utf8=False,
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            if faults:
                raise UserError(faults[0]) from None
            raise
        lines = above + 1 + np.arange(len(table) + len(blank))
        rows = np.delete(lines, blank)
        columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        if len(rows) and (columns[-1][-1].as_py() or "").endswith("\n"):
            place = f"row {rows[-1]}, column {self.names[-1]}"
            raise UserError(f"{self.path}, {place}: a quotation mark is not closed")
        return rows, columns, above + len(lines)


def _for_arrow(text: str) -> Any:
    """In Arrow's own memory: its threads can deadlock if they have to call back into Python."""
    copy = pa.BufferOutputStream()
    copy.write(text.encode())
    return pa.BufferReader(copy.getvalue())


def _read_json(whole: Any) -> Parts:
    """True and false are spelt as in Zeek's other logs, so that a model suits both."""
    for done in range(0, len(whole), _BATCH_ROWS):
        columns = [each.combine_chunks() for each in whole.slice(done, _BATCH_ROWS).columns]
        columns = [pc.if_else(c, "T", "F") if pa.types.is_boolean(c.type) else c for c in columns]
        yield done + 1 + np.arange(len(columns[0])), columns


def _unpadded(cells: Any, dialect: Dialect) -> Any:
    if not dialect.padding:
        return cells
    cells = pc.ascii_trim(cells, dialect.padding)
    return pc.if_else(pc.is_in(cells, pa.array(dialect.empty)), None, cells)
