"""Figures as SVG that can stand inside a page."""

import io
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

ATTACK, BENIGN, VICTIM, NEUTRAL = "#c0392b", "#1f77b4", "#e69f00", "#8a939b"


def plain_text() -> AbstractContextManager[Any]:
    """While this holds, a dollar sign in a user's column name begins no formula."""
    manager: AbstractContextManager[Any] = matplotlib.rc_context({"text.parse_math": False})
    return manager


def as_svg(figure: Figure) -> str:
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :]
