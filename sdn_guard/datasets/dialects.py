"""Find a text file's header, and how its rows are written.

The rows of CSV, ARFF and Zeek's logs are all separated values, which Arrow parses.
"""

import csv
import itertools
import re
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from sdn_guard.datasets.cells import is_missing, is_number
from sdn_guard.datasets.text import MAX_LINE_CHARACTERS, without_marks
from sdn_guard.errors import UserError

_LINES_TO_INSPECT = 200
_SEPARATORS = ",;\t|"
_DECIMAL_COMMA = re.compile(r"\s*[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))([eE][-+]?\d+)?\s*")
_ARFF_ATTRIBUTE = re.compile(
    r"""@attribute\s+(?:'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)"|([^\s{'"]+))\s*(\S.*)""", re.I
)


@dataclass(frozen=True)
class Dialect:
    names: Sequence[str] | None  # None if the file has no header
    first_row: Sequence[str]  # the header, or else the first row of data
    lines_above: int  # above the first row of data
    separator: str = ","
    quote: str | None = '"'
    escape: str | None = None
    padding: str = ""  # characters to strip from both ends of each cell
    empty: Sequence[str] = ("",)
    has_decimal_comma: bool = False
    rewrite: Callable[[str], str] = str  # blanks comments, and leaves each line at its number


def read_head(text: IO[str]) -> tuple[list[str], Iterator[str]]:
    """The first lines, and the others."""
    lines = map(without_marks, iter(partial(text.readline, MAX_LINE_CHARACTERS), ""))
    return list(itertools.islice(lines, _LINES_TO_INSPECT)), lines


def is_json_lines(head: Sequence[str]) -> bool:
    return bool(re.match(r'\s*\{\s*"', "".join(head)))


def find_dialect(path: Path, head: Sequence[str], rest: Iterable[str]) -> Dialect:
    if not (start := "".join(head).strip()):
        raise UserError(f"{path} is empty")
    if "\0" in start:
        raise UserError(f"{path} is not UTF-8 text: save it as CSV in UTF-8")
    if re.search(r"^#fields\t", start, re.MULTILINE):
        return _zeek(head)
    if ".arff" in path.name.lower() or re.search(r"^[ \t]*@relation\s", start, re.I | re.M):
        return _arff(path, itertools.chain(head, rest))
    return _csv(path, head)


def _csv(path: Path, head: Sequence[str]) -> Dialect:
    parsed = {s: [next(csv.reader([line], delimiter=s)) for line in head] for s in _SEPARATORS}
    shapes = {separator: _shape(rows) for separator, rows in parsed.items()}
    separator = max(shapes, key=shapes.__getitem__)
    rows, width = parsed[separator], shapes[separator].width
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    first = next((at for at, count in enumerate(filled) if count > max(width / 2, 1)), None)
    if first is None:
        raise UserError(f"{path} is not a table: no line has several columns")
    has_header = _is_header(rows[first], rows[first + 1 :])
    if not has_header:  # a row of data may be mostly empty
        while first and len(rows[first - 1]) == width and any(map(_is_figure, rows[first - 1])):
            first -= 1
    cells = itertools.chain.from_iterable(rows[first:])
    return Dialect(
        names=rows[first] if has_header else None,
        first_row=rows[first],
        lines_above=first + has_header,
        separator=separator,
        has_decimal_comma=any(map(_DECIMAL_COMMA.fullmatch, cells)),
    )


class _Shape(NamedTuple):
    """How well a separator cuts the lines. The right one gives the greatest."""

    even_rows: int  # those with the commonest number of cells
    figures: int  # in the last of them: tells `1,5;2,5;0` from three cells between commas
    width: int


def _shape(rows: list[list[str]]) -> _Shape:
    widths = Tally(len(row) for row in rows if len(row) > 1)
    last = {len(row): row for row in rows}
    shapes = (_Shape(n, sum(map(_is_figure, last[width])), width) for width, n in widths.items())
    return max(shapes, default=_Shape(0, 0, 1))


def _is_figure(cell: str) -> bool:
    return is_number(cell.replace(",", "."))


def _is_header(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """A header has few numbers, and a word above some column of numbers."""
    figures = [float(cell.replace(",", ".")) for cell in row if _is_figure(cell)]
    if not figures or (len(figures) > 2 and figures == list(range(len(figures)))):
        return True  # pandas calls unnamed columns 0, 1, 2 and so on
    if len(figures) > len(row) / 2:
        return False
    columns = zip(*(each for each in below if len(each) == len(row)), strict=True)
    return not below or any(
        not (_is_figure(cell) or is_missing(cell)) and sum(map(_is_figure, cells)) > len(cells) / 2
        for cell, cells in zip(row, columns, strict=False)
    )


def _zeek(head: Sequence[str]) -> Dialect:
    at, fields = next((at, line) for at, line in enumerate(head) if line.startswith("#fields\t"))
    is_spaced = "   " in fields  # IoT-23 adds its labels after three spaces, not after a tab

    def rewrite(lines: str) -> str:
        # In joined logs, each later `#fields` becomes a repeated header.
        lines = re.sub(r"\n#(fields\t|.*)", "\n", f"\n{lines}")[1:]
        return lines.replace("   ", "\t") if is_spaced else lines

    names = rewrite(fields).rstrip("\n").split("\t")
    return Dialect(
        names, names, at + 1, "\t", quote=None, empty=("", "-", "(empty)"), rewrite=rewrite
    )


def _arff(path: Path, lines: Iterator[str]) -> Dialect:
    names: list[str] = []
    for number, line in enumerate(map(str.strip, lines), start=1):
        if line.lower().startswith("@data") and names:
            return _arff_rows(path, names, number, list(itertools.islice(lines, _LINES_TO_INSPECT)))
        if attribute := _ARFF_ATTRIBUTE.fullmatch(line):
            *spellings, kind = attribute.groups("")
            if kind.lower().startswith("relational"):
                raise UserError(f"{path}, row {number}: a relational attribute is no column")
            names.append(re.sub(r"\\(.)", r"\1", "".join(spellings)))
        elif line and not line.lower().startswith(("%", "@relation")):
            raise UserError(f"{path}, row {number}: expected @attribute NAME TYPE, or @data")
    raise UserError(f"{path} is ARFF, but has no line @data")


def _arff_rows(path: Path, names: list[str], lines_above: int, head: list[str]) -> Dialect:
    def rewrite(lines: str) -> str:
        if re.search(r"\n[ \t]*\{", lines := f"\n{lines}"):
            raise UserError(f"{path} is sparse ARFF: convert it with Weka's SparseToNonSparse")
        return re.sub(r"\n[ \t]*%.*", "\n", lines)[1:]

    first_quote = re.search("['\"]", rewrite("".join(head)))
    return Dialect(
        names,
        names,
        lines_above,
        quote=first_quote[0] if first_quote else "'",
        escape="\\",
        padding=" \t'\"",  # Arrow leaves the quotation marks on a cell that begins with a space
        empty=("", "?"),
        rewrite=rewrite,
    )
