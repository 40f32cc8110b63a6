"""From an hping3 flood's first delivered packet to its last, under stock Mininet."""

import random
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.results import Result
from benchmarks.stock_tools import FLOODS, flood, stock_lab
from sdn_guard.lab.network import Host

TOPOLOGIES = {"one switch": "single,7", "several switches": "linear,7"}
FLOOD_SECONDS = 1.5


def run() -> Iterator[Result]:
    draw = random.Random(0)
    for where, topology in TOPOLOGIES.items():
        for name, options in FLOODS.items():
            with stock_lab(topology) as lab:
                victim, *attackers = lab.network.hosts
                times = [
                    time_one(attacker, victim, options, was_busy=number % 2 == 1, draw=draw)
                    for number, attacker in enumerate(attackers)
                ]
            yield Result(
                f"Time to block, {name}, {where}",
                f"median {median(times):.2f} s, slowest {max(times):.2f} s of {len(times)}; "
                f"median {median(times[1::2]):.2f} s for hosts in the middle of a transfer",
                "all stopped, medians at most 0.5 s",
                max(median(times), median(times[1::2])) <= 0.5 and max(times) < float("inf"),
            )


def time_one(
    attacker: Host, victim: Host, options: str, was_busy: bool, draw: random.Random
) -> float:
    if was_busy:
        # A server of its own, since a block leaves iperf3's server waiting for its client.
        port = draw.randrange(6000, 30000)
        victim.start("timeout", 5, "iperf3", "-s", "-p", port, "--logfile", "/dev/null")
        time.sleep(0.2)
        attacker.start("timeout", 4, "iperf3", "-c", victim.ip, "-p", port, "-b", "100M")
        time.sleep(1)
    time.sleep(draw.random())  # polls are periodic
    arrivals, ended = flood(attacker, victim, options, FLOOD_SECONDS)
    return float(arrivals[-1] - arrivals[0]) if ended - arrivals[-1] > 0.3 else float("inf")
