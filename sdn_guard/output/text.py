"""Text for people: progress, counts and spreadsheet cells."""

from collections.abc import Callable

Progress = Callable[[str], None]


def quietly(_: str) -> None:
    """A Progress that shows nothing."""


def as_cell(text: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
