"""`sdn-guard status`, `block`, `unblock`, `approve` and `allow`."""

import argparse
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from sdn_guard.cli.common import Commands, add_json_flag, add_place_flags, progress, report, within
lazy from sdn_guard.cli.client import Client

_BLOCKS_SHOWN = 50


def register(commands: Commands) -> None:
    def add(name: str, help: str, run: Callable[..., None]) -> Callable[..., Any]:
        def command(options: argparse.Namespace) -> None:

            run(Client(options), options)

        parser = commands.add_parser(name, help=help)
        add_place_flags(parser)
        add_json_flag(parser)
        parser.set_defaults(command=command)
        return parser.add_argument

    add("status", "what is blocked and why, and the dashboard's link", _status)
    argument = add("block", "drop all that an address sends", _block)
    argument("address")
    argument("--seconds", type=within(int, 1), default=3600, help="default 3600")
    argument("--note", default="", help="for the history")
    add("unblock", "lift a block, and pardon its source", _unblock)("target", metavar="ADDRESS|ID")
    add("approve", "let a proposed block take effect", _approve)("id", type=within(int, 0))
    argument = add("allow", "never drop an address or a prefix", _allow)
    argument("prefix")
    argument("--remove", action="store_true", help="take it off the allow-list")
    argument("--note", default="", help="for the history")


def _line(block: dict[str, Any]) -> str:
    return (
        f"{block['id']} {block['state']}, {block['seconds_left']:.0f} s left, "
        f"{block['packets_dropped']:,} dropped: {block['reason']}; "
        f"{block['action']}s {block['drops']}"
    )


def _status(client: Client, options: argparse.Namespace) -> None:
    status = client.call("GET", "status")
    found = client.call("GET", "blocks" + f"?limit={_BLOCKS_SHOWN}" * (not options.json))
    lines = [
        f"sdn_guard {status['version']} in {status['mode']} mode, with {status['model']}",
        f"{len(status['topology']['switches'])} switch(es), {status['flows']:,} flows, "
        f"{found['total']:,} block(s)",
        *map(_line, found["blocks"]),
        *[f"and {found['total'] - _BLOCKS_SHOWN:,} more"] * (found["total"] > _BLOCKS_SHOWN),
        *[f"The history is not being written: {status['history_fault']}"]
        * bool(status["history_fault"]),
        f"Dashboard: {client.link}",
    ]
    report(
        options, {**status, "blocks": found["blocks"], "dashboard": client.link}, "\n".join(lines)
    )


def _done(options: argparse.Namespace, answer: dict[str, Any], text: str) -> None:
    report(options, answer, text)
    if not answer["saved"]:
        progress("The database cannot be written just now: a restart could undo this.")


def _block(client: Client, options: argparse.Namespace) -> None:
    command = {key: getattr(options, key) for key in ("address", "seconds", "note")}
    answer = client.call("POST", "blocks", command)
    unseen = f"{options.address} has sent nothing lately. It will be blocked wherever it appears."
    _done(options, answer, "\n".join(map(_line, answer["blocks"])) or unseen)


def _unblock(client: Client, options: argparse.Namespace) -> None:
    answer = client.call("DELETE", f"blocks/{quote(options.target)}")
    _done(options, answer, f"Unblocked {options.target}.")


def _approve(client: Client, options: argparse.Namespace) -> None:
    _done(options, client.call("POST", f"blocks/{options.id}/approve"), f"Approved {options.id}.")


def _allow(client: Client, options: argparse.Namespace) -> None:
    if options.remove:
        answer = client.call("DELETE", f"allowances/{quote(options.prefix)}")
    else:
        answer = client.call("POST", "allowances", {"prefix": options.prefix, "note": options.note})
    _done(options, answer, f"{options.prefix} is {'no longer ' * options.remove}allowed.")
