"""`sdn-guard predict`."""

import argparse
import json
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path
from tempfile import SpooledTemporaryFile

from sdn_guard.cli import learning
from sdn_guard.cli.common import Commands, add_json_flag, add_overwrite_flag, progress
from sdn_guard.output.files import check_writable, writing
from sdn_guard.output.text import counted
lazy from sdn_guard.evaluation.prediction import predict_file, write_csv

_LISTED_IN_MEMORY = 16 << 20


def register(commands: Commands) -> None:
    parser = commands.add_parser("predict", help="apply a model to each row of a file")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("file", type=Path, metavar="FILE", help="a table, such as CSV of any size")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.csv", help="default: print it")
    learning.add_adaptation_flags(parser)
    add_overwrite_flag(parser)
    add_json_flag(parser)
    parser.set_defaults(command=_predict)


def _predict(options: argparse.Namespace) -> None:
    if output := options.output:
        check_writable(output, overwrite=options.overwrite, inputs=[options.model, options.file])

    rows, attacks, is_listed = 0, 0, options.json and not output
    # The list waits in a file, so that a bad row leaves no half of an object on the output.
    with (
        writing(output) if output else nullcontext(sys.stdout) as file,
        SpooledTemporaryFile(_LISTED_IN_MEMORY, "w+") as listed,
    ):
        for part in predict_file(learning.load(options), options.file):
            if not is_listed:
                write_csv(part, file, has_header=not rows)
            elif len(part):
                listed.write(", " * bool(rows) + json.dumps(part["prediction"].tolist())[1:-1])
            rows, attacks = rows + len(part), attacks + int((part["attack_score"] > 0.5).sum())
        if is_listed:
            print(f'{{"rows": {rows}, "attacks": {attacks}, "predictions": [', end="")
            listed.seek(0)
            shutil.copyfileobj(listed, sys.stdout)
            print("]}")
    if not options.json:
        progress(f"{counted(rows, 'row')}, {attacks:,} of them called attacks")
    elif output:
        print(json.dumps({"rows": rows, "attacks": attacks, "file": str(output)}))
