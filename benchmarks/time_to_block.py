"""From an hping3 flood's first delivered packet until only a trickle arrives."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from statistics import median

from benchmarks.results import Result
from benchmarks.stock_tools import FLOODS, start_hping, stock_lab, watch_hping
from sdn_guard.lab.capture import finish
from sdn_guard.lab.floods import TRICKLE_RATE, flood_end
from sdn_guard.lab.network import Host

TOPOLOGIES = {"one switch": "single,7", "several switches": "linear,7"}
FLOOD_SECONDS, QUIET_SECONDS = 1.5, 0.3


def run() -> Iterator[Result]:
    for where, topology in TOPOLOGIES.items():
        for name, options in FLOODS.items():
            with stock_lab(topology) as lab:
                victim, *attackers = lab.network.hosts
                idle = time_floods(victim, attackers[:3], [options])
                busy = time_floods(victim, attackers[3:], [options], partial(transfer, victim))
            times = idle + busy
            yield Result(
                f"Time to block, {name}, {where}",
                f"median {median(times):.2f} s, slowest {max(times):.2f} s of {len(times)}; "
                f"median {median(busy):.2f} s for hosts in the middle of a transfer",
                "all stopped, medians at most 0.5 s",
                max(median(times), median(busy)) <= 0.5 and max(times) < float("inf"),
            )


def time_floods(
    victim: Host,
    attackers: Sequence[Host],
    options: Sequence[str] = tuple(FLOODS.values()),
    prepare: Callable[[Host], None] = lambda _: None,
    seconds: float = FLOOD_SECONDS,
) -> list[float]:
    """One flood from each attacker in turn. One that is never stopped takes for ever."""
    capture, spans = watch_hping(victim), []
    for attacker, each in zip(attackers, cycle(options)):
        prepare(attacker)
        time.sleep(random.random())  # polls are periodic
        began = time.time()
        start_hping(attacker, victim, each, seconds).wait()
        spans.append((began, time.time()))
    (packets,), times = finish([capture]), []
    for attacker, (began, ended) in zip(attackers, spans, strict=True):
        arrivals = packets.time[packets.from_mac(attacker.mac) & (packets.time > began)]
        first, last = arrivals[0], max(flood_end(arrivals, ended, TRICKLE_RATE), arrivals[0])
        times.append(float(last - first) if ended - last > QUIET_SECONDS else float("inf"))
    return times


def transfer(victim: Host, attacker: Host) -> None:
    # A server of its own, since a block leaves iperf3's server waiting for its client.
    port = random.randrange(6000, 30000)
    victim.start("timeout", 5, "iperf3", "-s", "-p", port, "--logfile", "/dev/null")
    time.sleep(0.2)
    attacker.start("timeout", 4, "iperf3", "-c", victim.ip, "-p", port, "-b", "100M")
    time.sleep(1)
