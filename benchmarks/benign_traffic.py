"""What the guard costs benign traffic, and what it keeps of it under a flood."""

import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import fmean, median

from benchmarks.results import Result
from benchmarks.stock_tools import FLOODS, SIMPLE_SWITCH, start_hping, stock_lab
from sdn_guard.lab.network import Host
from sdn_guard.lab.runner import Lab

ROUNDS, SECONDS = 12, 5


def run() -> Iterator[Result]:
    yield from _beside_simple_switch()
    yield from _under_floods()


def _start_transfer(client: Host, server: Host, seconds: float) -> subprocess.Popen[str]:
    return client.start("iperf3", "-J", "-i0.2", "-t", seconds, "-c", server.ip, "-R")


def _megabits(transfer: subprocess.Popen[str], since: float) -> float:
    """As the receiver counted them."""
    intervals = [each["sum"] for each in json.loads(transfer.communicate()[0])["intervals"]]
    late = [each for each in intervals if each["start"] >= since - 0.01]
    return float(sum(e["bytes"] for e in late) / sum(e["seconds"] for e in late) / 125e3)


def _throughput(lab: Lab) -> float:
    server, client = lab.network.hosts
    return _megabits(_start_transfer(client, server, 1), since=0.2)


def _round_trip(lab: Lab) -> float:
    server, client = lab.network.hosts
    said = client.run("ping", "-c100", "-i0.01", server.ip)
    return median(map(float, re.findall(r"time=(\S+)", said))) * 1000


def _beside_simple_switch() -> Iterator[Result]:
    """The two labs take turns, so that the machine's moods fall on both."""
    with ExitStack() as stack:
        labs = [
            stack.enter_context(lab)
            for lab in (stock_lab("single,2"), stock_lab("single,2", defence=SIMPLE_SWITCH))
        ]
        for what, unit, measure, worse in (
            ("throughput", "Mbit/s", _throughput, -1),
            ("round trip", "microseconds", _round_trip, 1),
        ):
            rounds = [[measure(lab) for lab in labs] for _ in range(ROUNDS)]
            ours, theirs = map(median, zip(*rounds, strict=True))
            yield Result(
                f"Benign {what}, median of {ROUNDS} turns",
                f"{ours:.0f} {unit} against {theirs:.0f} under simple_switch_13: "
                f"{ours / theirs - 1:+.1%}",
                "within 5%",
                worse * (ours / theirs - 1) <= 0.05,
            )


def _under_floods() -> Iterator[Result]:
    floods = {
        **FLOODS,
        "large UDP": "--flood --udp -d 1400",
        "spoofed SYN": "--flood -S -p 80 --rand-source",
    }
    with stock_lab(f"single,{2 + len(floods)}", link_mbps=100) as lab:
        victim, server, *attackers = lab.network.hosts
        server.start("iperf3", "--server", "--logfile", "/dev/null")
        time.sleep(0.5)
        calm = fmean(_megabits(_start_transfer(victim, server, SECONDS), 2) for _ in range(2))
        for attacker, (name, options) in zip(attackers, floods.items(), strict=True):
            transfer = _start_transfer(victim, server, SECONDS)
            time.sleep(1)
            hping = start_hping(attacker, victim, options, SECONDS - 0.8)
            kept = _megabits(transfer, since=2)
            hping.wait()
            yield Result(
                f"A download over the victim's 100 Mbit/s link, from 1 s into {name}",
                f"{kept:.1f} Mbit/s against {calm:.1f}: {kept / calm:.1%}",
                "95%",
                kept >= 0.95 * calm,
            )
