"""On a slow machine, which the emulator is, spoofed floods must not take much longer to stop.

Its speed varies with this machine's load, so the two kinds of flood take turns in one lab.
DATAPATHS=user or kernel picks only one of the two.
"""

import math
import os
import sys
from collections.abc import Iterator
from statistics import median
from typing import get_args

from benchmarks.results import Result
from benchmarks.stock_tools import FLAT_OUT
from benchmarks.time_to_block import time_floods
from sdn_guard.lab.emulator import emulate
from sdn_guard.lab.network import Network
from sdn_guard.lab.runner import Defence
from sdn_guard.lab.sandbox import Datapath, sealed

ROUNDS, FLOOD_SECONDS, START_SECONDS = 2, 10, 300


def run() -> Iterator[Result]:
    failed = emulate([sys.executable, "-m", "benchmarks.slow_machine"])
    yield Result("Spoofed floods in the emulator", "as above", "every target met", not failed)


def _compare(datapath: Datapath) -> Result:
    true, spoofed = [], []
    with sealed(datapath) as sandbox:
        controller = Defence().start(sandbox)
        network = Network(sandbox, f"single,{1 + 2 * ROUNDS}")
        controller.wait_for("switch 1 connected", START_SECONDS)
        victim, *attackers = network.wait_until_connected().hosts
        for options in FLAT_OUT:
            turns = [options, f"--rand-source {options}"]
            times = time_floods(victim, attackers, turns, seconds=FLOOD_SECONDS)
            true += times[::2]
            spoofed += times[1::2]

    def told(times: list[float]) -> str:
        return f"median {median(times):.2f} s of {', '.join(f'{time:.2f}' for time in times)}"

    return Result(
        f"Time to block in the emulator, {datapath} datapath",
        f"spoofed sources: {told(spoofed)}; true sources: {told(true)}",
        "all stopped, and spoofed ones in at most twice the time",
        median(spoofed) <= 2 * median(true) and max(true + spoofed) < math.inf,
    )


if __name__ == "__main__":
    chosen = [each for each in get_args(Datapath) if each in os.environ.get("DATAPATHS", each)]
    results = [_compare(datapath) for datapath in chosen]
    print(*results, sep="\n")
    sys.exit(not all(result.is_met for result in results))
