"""The manual's pages, and the examples in them."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
README = "../README.md"


def page(name):
    return (DOCS / name).read_text()


def examples(name, language):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)
    return [text for kind, text in blocks if kind == language]


def lines(name, start):
    """The example lines that begin so, without their comments."""
    found = (
        line
        for language in ("sh", "")
        for text in examples(name, language)
        for line in text.splitlines()
    )
    return [line.partition("  #")[0].strip() for line in found if line.startswith(start)]
