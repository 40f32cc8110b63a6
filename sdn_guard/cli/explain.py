"""`sdn-guard explain`."""

import argparse
from pathlib import Path
from typing import Any

from sdn_guard.cli import learning
from sdn_guard.cli.common import (
    Commands,
    add_json_flag,
    add_overwrite_flag,
    progress,
    report,
    within,
)
from sdn_guard.errors import UserError
from sdn_guard.output.files import check_suffix, check_writable, writing
lazy from sdn_guard.detectors.tree_model import TreeModel
lazy from sdn_guard.evaluation.explanation import explain_row, outline
lazy from sdn_guard.evaluation.prediction import find_row
lazy from sdn_guard.evaluation.tree_drawing import tree_svg


def register(commands: Commands) -> None:
    parser = commands.add_parser("explain", help="show a model, or its reasons for one row")
    add = parser.add_argument
    add("model", type=Path, nargs="?", metavar="MODEL", help="default: the shipped model")
    add("--svg", type=Path, metavar="FILE.svg", help="draw the tree")
    add("--data", type=Path, metavar="FILE", help="the file that --row is in")
    add("--row", type=within(int, 1), help="explain this row of data, counting from 1")
    learning.add_adaptation_flags(parser)
    add_overwrite_flag(parser)
    add_json_flag(parser)
    parser.set_defaults(command=_explain)


def _explain(options: argparse.Namespace) -> None:

    if bool(options.data) != bool(options.row):
        raise UserError("--data and --row go together")
    model, row = learning.load(options), None
    if options.svg:
        inputs = [path for path in (options.model, options.data) if path]
        check_suffix(options.svg, ".svg")
        check_writable(options.svg, overwrite=options.overwrite, inputs=inputs)
        if not isinstance(model, TreeModel):
            raise UserError(f"--svg draws trees: for {model.detector}, use evaluate --report")
    facts: dict[str, Any] = {
        "detector": model.detector,
        "size": model.size,
        "features": model.features,
    }
    if options.row:
        row = find_row(model, options.data, options.row)
        facts |= {"row": options.row, **explain_row(model, row)}
        verdict = f"Row {options.row}: {facts['prediction']} (score {facts['attack_score']:.2f})"
        lines = [*facts["path"], verdict]
    else:
        facts["rules"] = outline(model)
        lines = [f"{model.detector}, {model.size}", *facts["rules"]]
    report(options, facts, "\n".join(lines))
    if options.svg and isinstance(model, TreeModel):
        with writing(options.svg) as file:
            file.write(tree_svg(model, () if row is None else model.path(row)))
        progress(f"Wrote {options.svg}")
