"""Draw a tree as SVG, growing to the right, so that one of any size stays legible."""

import heapq
from collections.abc import Collection
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from sdn_guard.detectors.model import benign_index
from sdn_guard.detectors.tree_model import Leaf, Split, TreeModel
from sdn_guard.evaluation.explanation import verdict
from sdn_guard.evaluation.questions import Questions
from sdn_guard.output.text import counted

_LINE, _INDENT, _BOX, _CHARACTER, _MARGIN = 28, 48, 22, 7.3, 10
_QUESTION, _BENIGN, _ATTACK, _EDGE, _PATH = "#eef1f4", "#d6e8f7", "#f8d7d3", "#8a939b", "#e69f00"
_FAINT = "#55606b"
_QUESTIONS_ON_A_PAGE, _LEVELS_ON_A_PAGE = 12, 8
_FIT_TO_PAPER = "@media print { svg:root { max-width: 100%; height: auto } }"


class _Size(NamedTuple):
    """Of all that is under a node."""

    leaves: int
    rows: int
    rows_called_attack: int

    def __str__(self) -> str:
        share = f", {self.rows_called_attack / self.rows:.0%} called attack" if self.rows else ""
        return f"{self.leaves:,} leaves ({counted(self.rows, 'row')}{share})"


def tree_figure(model: TreeModel, title: str) -> tuple[str, str, str]:
    """For a report: a caption, as much of the tree as fits on a page, and all of it."""
    caption = f"{title}, with {model.size}. A leaf gives its attack score and its training rows."
    if folded := _folded_to_fit(model):
        caption += " Only the questions that most rows meet are drawn. The saved SVG has them all."
    return caption, tree_svg(model, folded=folded), tree_svg(model)


def tree_svg(model: TreeModel, path: Collection[int] = (), folded: Collection[int] = ()) -> str:
    """The nodes in `path` stand out. One in `folded` takes one line, with all that is below it."""
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "monospace"})
    questions, sizes = Questions(model), _sizes(model)

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        SubElement(svg, tag, named).text = text

    add("style", _FIT_TO_PAPER)
    add("rect", width="100%", height="100%", fill="white")
    right, y = 0.0, _MARGIN
    pending = [(0, _MARGIN, 0, "")]
    while pending:
        index, x, parent_y, answer = pending.pop()
        node, aside = model.tree[index], ""
        if isinstance(node, Leaf):
            text, fill = verdict(model, node), _ATTACK if _is_attack(model, node) else _BENIGN
        elif index in folded:
            text, fill = f"… {sizes[index]}", "white"
        else:
            text, fill = f"{questions.ask(node)}?", _QUESTION
            if if_missing := questions.answer_if_missing(node):
                aside = f"if missing: {if_missing}"
            pending += [(node.left, x + _INDENT, y, "no"), (node.right, x + _INDENT, y, "yes")]
        pen = {"stroke": _PATH, "stroke_width": 3} if index in path else {"stroke": _EDGE}
        if answer:
            elbow = f"M{x - _INDENT + 14} {parent_y + _BOX}V{y + _BOX / 2}H{x}"
            add("path", None, d=elbow, fill="none", **pen)
            add("text", answer, x=x - _INDENT + 20, y=y + 7, font_size=11, fill=_FAINT)
        width = round(len(text) * _CHARACTER + 16)
        add("rect", None, x=x, y=y, width=width, height=_BOX, rx=4, fill=fill, **pen)
        add("text", "".join(filter(str.isprintable, text)), x=x + 8, y=y + 15, font_size=12)
        if aside:
            add("text", aside, x=x + width + 8, y=y + 15, font_size=11, fill=_FAINT)
        right, y = max(right, x + width + len(aside) * _CHARACTER), y + _LINE
    width = round(right + _MARGIN)
    svg.attrib |= {"width": str(width), "height": str(y), "viewBox": f"0 0 {width} {y}"}
    return tostring(svg, encoding="unicode")


def _is_attack(model: TreeModel, leaf: Leaf) -> bool:
    return int(np.argmax(leaf.probabilities)) != benign_index(model.classes)


def _sizes(model: TreeModel) -> dict[int, _Size]:
    sizes: dict[int, _Size] = {}
    for index, node in reversed(list(enumerate(model.tree))):  # children come after their parents
        if isinstance(node, Leaf):
            sizes[index] = _Size(1, node.rows, node.rows if _is_attack(model, node) else 0)
        else:
            both = zip(sizes[node.left], sizes[node.right], strict=True)
            sizes[index] = _Size(*(left + right for left, right in both))
    return sizes


def _folded_to_fit(model: TreeModel) -> set[int]:
    """The questions that a page has no room for. Those that most rows meet are given room first."""
    folded = {index for index, node in enumerate(model.tree) if isinstance(node, Split)}
    sizes, room, waiting = _sizes(model), _QUESTIONS_ON_A_PAGE, [(0, 0, 0)]
    while waiting and room:
        _, level, index = heapq.heappop(waiting)
        if isinstance(node := model.tree[index], Split) and level < _LEVELS_ON_A_PAGE:
            folded.remove(index)
            room -= 1
            for child in (node.left, node.right):
                heapq.heappush(waiting, (-sizes[child].rows, level + 1, child))
    return folded
