"""Fill in a page. Whatever is not marked safe in the template is escaped."""

import math
from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

Rows = list[list[str]]  # a table, with its head first
_COLUMNS_ON_PAPER = 4


def fill(template: str, **values: object) -> str:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["svg_address"] = _svg_address
    return templates.get_template(template).render(**values)


def narrow_tables(rows: Rows, repeated: int = 1) -> list[Rows]:
    """A wide table in parts that fit on paper. Each begins with its first `repeated` columns."""
    columns = len(rows[0]) - repeated
    width = math.ceil(columns / math.ceil(columns / _COLUMNS_ON_PAPER))
    return [
        [row[:repeated] + row[start : start + width] for row in rows]
        for start in range(repeated, len(rows[0]), width)
    ]


def _svg_address(svg: str) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
