"""Deadlines for the network itself: a failed link, and a newcomer during a flood."""

import re
import time
from collections.abc import Iterator
from itertools import pairwise

from benchmarks.results import Result
from benchmarks.stock_tools import cut_link, start_hping, stock_lab


def run() -> Iterator[Result]:
    for is_silent in (False, True):
        with stock_lab("torus,3,3") as lab:
            ping = lab.network["h1x1"].start("ping", "-D", "-i0.01", "-w4", lab.network["h1x2"].ip)
            time.sleep(1)
            cut_link(lab, "s1x1", "s1x2", is_silent)
            times = [float(t) for t in re.findall(r"\[([\d.]+)\] .* ttl", ping.communicate()[0])]
            times.append(time.time())
        gap = max(later - earlier for earlier, later in pairwise(times))
        how = "silently" if is_silent else "with its carrier"
        yield Result(f"Recovery from a link that fails {how}", f"{gap:.2f} s", "2 s", gap <= 2)

    with stock_lab("single,8") as lab:
        victim, attacker, *newcomers = lab.network.hosts
        start_hping(attacker, victim, "--flood --rand-source -S -p 80", 15)
        waits = []
        for number, host in enumerate(newcomers):
            host.run("ip", "link", "set", host.interface, "address", f"02:00:00:00:01:0{number}")
            host.run("ip", "address", "replace", f"10.0.1.{number + 1}/8", "dev", host.interface)
            waits.append(
                float(host.run("python3", "-c", _CONNECT, f"10.0.1.{number + 1}", victim.ip))
            )
    yield Result(
        "A new host connects during another port's random-source flood",
        f"slowest of {len(waits)}: {max(waits):.3f} s",
        "1 s",
        max(waits) <= 1,
    )


_CONNECT = """
import socket, sys, time
began = time.monotonic()
socket.create_connection((sys.argv[2], 80), 10, (sys.argv[1], 0))
print(time.monotonic() - began)
"""
