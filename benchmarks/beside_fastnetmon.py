"""Time to block, beside the time that a tuned FastNetMon takes to call its ban script."""

import os
import random
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from statistics import median, quantiles

from benchmarks.results import Result
from benchmarks.stock_tools import FLAT_OUT, start_hping, stock_lab
from benchmarks.time_to_block import time_floods
from sdn_guard.lab.network import Host
from sdn_guard.lab.runner import Lab
from sdn_guard.lab.sandbox import SCRATCH, child_of, wait_for
from traffic_gen.stream import ATTACK_TTL

COUNT = 30
_TUNED = {
    "threshold_pps": 1000,
    "average_calculation_time": 1,
    "enable_ban": "on",
    "ban_for_pps": "on",
    "ban_details_records_count": 20,
    "process_incoming_traffic": "on",
    "mirror_afpacket": "on",
    "interfaces": "s1-eth1",
    "disable_usage_report": "on",
    "networks_list_path": SCRATCH / "networks",
    "notify_script_path": SCRATCH / "ban",
    "cli_stats_file_path": SCRATCH / "statistics",
    "cli_stats_ipv6_file_path": SCRATCH / "statistics6",
}


def run() -> Iterator[Result]:
    with stock_lab(f"single,{COUNT + 1}") as lab:
        victim, *attackers = lab.network.hosts
        ours = time_floods(victim, attackers, FLAT_OUT)
        lab.controller.reload({"http": "off", "mode": "observe"})
        lab.controller.wait_for("RELOADED")
        theirs = _time_fastnetmon(lab, victim, attackers)
    high = quantiles(ours, n=20, method="inclusive")[-1]
    by_kind = ", ".join(
        f"{options} {median(ours[at :: len(FLAT_OUT)]):.3f} s"
        for at, options in enumerate(FLAT_OUT)
    )
    yield Result(
        f"Time to block, {COUNT} flat-out floods",
        f"median {median(ours):.3f} s, 95th percentile {high:.3f} s, against FastNetMon's median "
        f"{median(theirs):.3f} s ({min(theirs):.2f} to {max(theirs):.2f}): "
        f"{median(theirs) / median(ours):.1f} times as fast. By kind: {by_kind}",
        "10 times, and a 95th percentile within a third of its median",
        10 * median(ours) <= median(theirs) and 3 * high <= median(theirs),
    )
    with stock_lab(f"single,{COUNT + 1}") as lab:
        victim, *attackers = lab.network.hosts
        spoofed = time_floods(victim, attackers, [f"--rand-source {each}" for each in FLAT_OUT])
    yield Result(
        f"Time to block, {COUNT} floods of spoofed sources",
        f"median {median(spoofed):.3f} s, slowest {max(spoofed):.3f} s",
        "at most 2.5 times the median of true sources, and all stopped",
        median(spoofed) <= 2.5 * median(ours) and max(spoofed) < float("inf"),
    )


def _time_fastnetmon(lab: Lab, victim: Host, attackers: Sequence[Host]) -> list[float]:
    """It bans a victim's address once, so each flood gets another."""
    files = {
        "fastnetmon.conf": "".join(f"{key} = {value}\n" for key, value in _TUNED.items()),
        "networks": "10.0.1.0/24\n",
        "ban": f'#!/bin/sh\n[ "$4" = ban ] && date +%s.%N >{SCRATCH}/banned-$1\nexit 0\n',
    }
    for name, text in files.items():
        lab.sandbox.outside_path(SCRATCH / name).write_text(text)
    lab.sandbox.outside_path(SCRATCH / "ban").chmod(0o755)
    flags = "--configuration_file", SCRATCH / "fastnetmon.conf", "--log_file", SCRATCH / "peer.log"
    lab.sandbox.start(["fastnetmon", *flags, "--disable_pid_logic"])
    time.sleep(3)
    times = []
    for number, (attacker, options) in enumerate(zip(attackers, cycle(FLAT_OUT)), 1):
        target = replace(victim, ip=f"10.0.1.{number}")
        victim.run("ip", "address", "add", f"{target.ip}/8", "dev", victim.interface)
        only_ours = f"ip[8] = {ATTACK_TTL} and dst {target.ip}"
        watch = victim.start(
            "tcpdump",
            "-c1",
            "-ntt",
            "--immediate-mode",
            "-Zroot",
            "-i",
            victim.interface,
            only_ours,
        )
        assert watch.stdout
        while "listening on" not in watch.stdout.readline():
            assert watch.poll() is None
        time.sleep(random.random())
        hping = start_hping(attacker, target, options, seconds=5)
        first_packet = float(watch.stdout.readline().split()[0])
        banned = lab.sandbox.outside_path(SCRATCH / f"banned-{target.ip}")
        said = wait_for(lambda: banned.exists() and banned.read_text(), "FastNetMon's ban", 5)  # noqa: B023
        times.append(float(said) - first_packet)
        os.kill(child_of(hping.pid), signal.SIGTERM)
        hping.wait()
    return times
