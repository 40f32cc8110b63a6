"""Text for people: progress, counts and spreadsheet cells."""

from collections.abc import Callable, Sequence

Progress = Callable[[str], None]


def quietly(_: str) -> None:
    """A Progress that shows nothing."""


def as_cell(text: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table's lines, for a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
