"""Time to block with the dashboard open and the API under wrk, beside the same without."""

import re
import sys
from collections.abc import Iterator
from statistics import median

from benchmarks.results import Result
from benchmarks.stock_tools import stock_lab
from benchmarks.time_to_block import time_floods
from sdn_guard.places import DEFAULT_HTTP

FLOODS_EACH = 16


def _times(is_watched: bool) -> tuple[list[float], str]:
    served = ""
    with stock_lab(f"single,{FLOODS_EACH + 1}", {"http": DEFAULT_HTTP}) as lab:
        lab.controller.wait_for("dashboard is at")
        victim, *attackers = lab.network.hosts
        if is_watched:
            browser = lab.sandbox.start(
                [sys.executable, "-m", "benchmarks.browser", f"http://{DEFAULT_HTTP}/"]
            )
            assert browser.stdout and browser.stdout.readline() == "open\n"
            wrk = lab.sandbox.start(
                ["wrk", "-t1", "-c32", "-d45", f"http://{DEFAULT_HTTP}/api/v1/blocks"]
            )
        times = time_floods(victim, attackers)
        if is_watched:
            assert wrk.poll() is None, "wrk ended before the floods did"
            served = re.findall(r"Requests/sec:\s*(\S+)", wrk.communicate()[0])[0]
    return times, served


def run() -> Iterator[Result]:
    (alone, _), (watched, served) = _times(False), _times(True)
    yield Result(
        f"Time to block while watched, median of {FLOODS_EACH}",
        f"{median(watched):.3f} s (slowest {max(watched):.2f}) against {median(alone):.3f} s "
        f"(slowest {max(alone):.2f}); the API served {served} requests/s",
        "within 20%",
        median(watched) <= 1.2 * median(alone),
    )
