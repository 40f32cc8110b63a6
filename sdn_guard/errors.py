"""Faults that are shown to users as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

lazy from pydantic import ValidationError


class UserError(Exception):
    """Something the user can put right. The text names the cause."""


def suggest(word: str, choices: Iterable[str]) -> str:
    nearest = get_close_matches(word.lower(), list(choices), n=1)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def describe_invalid(error: ValidationError) -> str:
    """The most telling fault of a validated document, as `where: what`. Items count from 1."""
    # A misspelt key also leaves the right one missing, and is the one to name.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    where = " ".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
    what = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        what = "unknown key"
    elif fault["type"] == "model_type":
        what = "expected keys and values"
    return f"{where}: {what}" if where else what
