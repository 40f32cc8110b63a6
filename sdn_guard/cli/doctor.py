"""`sdn-guard doctor`."""

import argparse
import sys

from sdn_guard.cli.common import Commands, add_json_flag, report
lazy from sdn_guard.lab.checkup import examine


def register(commands: Commands) -> None:
    parser = commands.add_parser("doctor", help="check this machine, and say how to fix it")
    add_json_flag(parser)
    parser.set_defaults(command=_doctor)


def _doctor(options: argparse.Namespace) -> None:

    checks = list(examine())
    lines = [
        f"{check.verdict:8}{check.name}: {check.found}" + f"\n{'':8}{check.fix}" * bool(check.fix)
        for check in checks
    ]
    report(options, {"checks": [check._asdict() for check in checks]}, "\n".join(lines))
    if any(check.verdict == "FAILED" for check in checks):
        sys.exit(1)
