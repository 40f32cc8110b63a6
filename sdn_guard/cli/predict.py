"""`sdn-guard predict`."""

import argparse
import json
import sys
from contextlib import nullcontext
from pathlib import Path

from sdn_guard.cli import learning
from sdn_guard.cli.common import Commands, add_json_flag, add_overwrite_flag, progress
from sdn_guard.outputs import check_writable, writing


def register(commands: Commands) -> None:
    parser = commands.add_parser("predict", help="apply a model to each row of a file")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("file", type=Path, metavar="FILE", help="CSV or Parquet, of any size")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.csv", help="default: print it")
    learning.add_adaptation_flags(parser)
    add_overwrite_flag(parser)
    add_json_flag(parser)
    parser.set_defaults(command=_predict)


def _predict(options: argparse.Namespace) -> None:
    if output := options.output:
        check_writable(output, overwrite=options.overwrite, inputs=[options.model, options.file])
    from sdn_guard.evaluation.prediction import predict_file, write_csv

    rows, attacks, listed = 0, 0, []
    with writing(output) if output else nullcontext(sys.stdout) as file:
        for part in predict_file(learning.load(options), options.file):
            if output or not options.json:
                write_csv(part, file, has_header=not rows)
            else:
                listed += part["prediction"].tolist()
            rows, attacks = rows + len(part), attacks + int((part["attack_score"] > 0.5).sum())
    if options.json:
        where = {"file": str(output)} if output else {"predictions": listed}
        print(json.dumps({"rows": rows, "attacks": attacks, **where}))
    else:
        progress(f"{rows:,} rows, {attacks:,} of them called attacks")
