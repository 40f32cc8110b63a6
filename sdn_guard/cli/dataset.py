"""`sdn-guard dataset generate`."""

import argparse
from pathlib import Path

from sdn_guard.cli.common import (
    Commands,
    add_json_flag,
    add_overwrite_flag,
    progress,
    report,
    within,
)


def register(commands: Commands) -> None:
    group = commands.add_parser("dataset", help="make labelled datasets")
    parser = group.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "generate", help="record random lab scenarios, labelled by what was sent"
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE", help=".csv or .parquet")
    length = parser.add_mutually_exclusive_group().add_argument
    length("--seconds", type=within(float, 1), default=300, help="about how long (default 300)")
    length("--runs", type=within(int, 1, 10_000), help="this many runs, however long they take")
    add("--seed", type=within(int, 0, 10**9), default=0)
    add("--format", choices=("sdn_guard", "ahuja"), default="sdn_guard")
    add(
        "--interval",
        type=within(float, 0.05, 60),
        help="seconds between polls (default: the controller's own; 30 for ahuja)",
    )
    add("--labs", type=within(int, 1, 64), default=2, help="labs side by side (default 2)")
    add_overwrite_flag(parser)
    add_json_flag(parser)
    parser.set_defaults(command=_generate)


def _generate(options: argparse.Namespace) -> None:
    from sdn_guard.datasets.writer import card_path
    from sdn_guard.lab.dataset import Recipe, generate

    interval = options.interval or (30 if options.format == "ahuja" else None)
    recipe = Recipe(
        options.seconds, options.runs, options.seed, options.format, interval, options.labs
    )
    card = generate(options.output, recipe, options.overwrite, progress)
    attacks = card["rows"] - card["rows_by_kind"].get("benign", 0)
    report(
        options,
        {"file": str(options.output), **card},
        f"{options.output}: {card['rows']:,} rows from {len(card['runs'])} runs, {attacks:,} of "
        f"them attacks. Its card is {card_path(options.output)}.",
    )
