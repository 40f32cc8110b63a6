"""Draw a tree as SVG, growing to the right, so that one of any size stays legible."""

from collections.abc import Collection
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from sdn_guard.detectors.model import benign_index
from sdn_guard.detectors.tree_model import Split, TreeModel
from sdn_guard.evaluation.explanation import question, verdict

_LINE, _INDENT, _BOX, _CHARACTER, _MARGIN = 30, 64, 22, 7.3, 10
_QUESTION, _BENIGN, _ATTACK, _EDGE, _PATH = "#eef1f4", "#d6e8f7", "#f8d7d3", "#8a939b", "#e69f00"


def tree_svg(model: TreeModel, path: Collection[int] = ()) -> str:
    """The nodes in `path` stand out."""
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "monospace"})

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        SubElement(svg, tag, named).text = text

    add("rect", width="100%", height="100%", fill="white")
    right = 0.0
    pending = [(0, _MARGIN, 0, "")]
    for line in range(len(model.tree)):
        index, x, parent_y, answer = pending.pop()
        node, y = model.tree[index], _MARGIN + line * _LINE
        if isinstance(node, Split):
            text, fill = f"{question(model, node)}?", _QUESTION
            pending += [(node.left, x + _INDENT, y, "no"), (node.right, x + _INDENT, y, "yes")]
        else:
            is_benign = np.argmax(node.probabilities) == benign_index(model.classes)
            text, fill = verdict(model, node), _BENIGN if is_benign else _ATTACK
        pen = {"stroke": _PATH, "stroke_width": 3} if index in path else {"stroke": _EDGE}
        if answer:
            elbow = f"M{x - _INDENT + 14} {parent_y + _BOX}V{y + _BOX / 2}H{x}"
            add("path", None, d=elbow, fill="none", **pen)
            add("text", answer, x=x - _INDENT + 20, y=y + 7, font_size=11, fill="#55606b")
        width = round(len(text) * _CHARACTER + 16)
        add("rect", None, x=x, y=y, width=width, height=_BOX, rx=4, fill=fill, **pen)
        add("text", "".join(filter(str.isprintable, text)), x=x + 8, y=y + 15, font_size=12)
        right = max(right, x + width)
    svg.set("width", f"{right + _MARGIN:.0f}")
    svg.set("height", str(_MARGIN + len(model.tree) * _LINE))
    return tostring(svg, encoding="unicode")
