"""`sdn-guard scan`."""

import argparse
from pathlib import Path
lazy import logging

from sdn_guard.cli import learning
from sdn_guard.cli.common import Commands, add_json_flag, progress, report
from sdn_guard.output.text import counted
lazy from sdn_guard.captures.scan import scan
lazy from sdn_guard.settings import Settings


def register(commands: Commands) -> None:
    parser = commands.add_parser("scan", help="what the controller would have blocked in a capture")
    parser.add_argument("capture", type=Path, metavar="CAPTURE", help="pcap or pcapng")
    parser.add_argument("--model", type=Path, help="default: the shipped model")
    learning.add_adaptation_flags(parser)
    add_json_flag(parser)
    parser.set_defaults(command=_scan)


def _scan(options: argparse.Namespace) -> None:

    logging.getLogger("sdn_guard").setLevel(logging.ERROR)
    chosen = {
        key: value
        for key in ("model", "services", "categories")
        if (value := getattr(options, key))
    }
    found = scan(options.capture, settings=Settings(**chosen), progress=progress)
    blocks = found["blocks"]
    lines = [
        f"{b['seconds']:9.3f} s  {b['state']}  {b['reason']}; {b['action']}s {b['drops']}"
        for b in blocks
    ]
    packets = counted(found["packets"], "packet")
    total = len(blocks) + found["blocks_not_listed"]
    victims = ", ".join(dict.fromkeys(block["victim"] for block in blocks))
    outcome = f"{total:,} block(s), to protect {victims}" if blocks else "nothing would be blocked"
    lines.append(f"{packets} in {found['seconds']:,.2f} s: {outcome}.")
    report(options, found, "\n".join(lines))
