"""Figures as SVG that can stand inside a page."""

import io
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

ATTACK, BENIGN, VICTIM, NEUTRAL = "#c0392b", "#1f77b4", "#e69f00", "#8a939b"
PAGE_INCHES = 8.0
_STYLE = {
    "text.parse_math": False,  # a dollar sign in a user's column name begins no formula
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}
_LEGEND_ROW_INCHES, _LEGEND_KEY_INCHES, _CHARACTER_INCHES = 0.19, 0.65, 0.075


def page_style() -> AbstractContextManager[Any]:
    """Figures are made and saved within this."""
    manager: AbstractContextManager[Any] = matplotlib.rc_context(_STYLE)
    return manager


def shortened(text: str, most: int) -> str:
    """With its middle left out, since names tend to differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def add_legend(figure: Figure, handles: Sequence[Any]) -> None:
    """Below the plots, in room that is added for it, so that it covers nothing."""
    if not handles:
        return
    labels = [shortened(str(handle.get_label()), 40) for handle in handles]
    widths = [_LEGEND_KEY_INCHES + _CHARACTER_INCHES * len(label) for label in labels]
    room = figure.get_figwidth()
    columns = len(labels) if sum(widths) <= room else max(int(room / max(widths)), 1)
    rows = math.ceil(len(labels) / columns)
    figure.set_figheight(figure.get_figheight() + rows * _LEGEND_ROW_INCHES)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def as_svg(figure: Figure) -> str:
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :]
