"""Time to block with 10,000 benign flows in the switch, beside the time with none."""

import os
import re
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from statistics import median

from benchmarks.chatter import addresses
from benchmarks.results import Result
from benchmarks.stock_tools import FLOODS, SPOOFED, load_heavily, start_hping, stock_lab
from benchmarks.time_to_block import time_floods, transfer
from sdn_guard.lab.network import Host
from sdn_guard.lab.runner import Lab
from sdn_guard.openflow.pipeline import Kind, Table, cookie

COUNT, FEW, PAIRS, FLOOD_SECONDS = int(os.environ.get("FLOODS", 30)), 8, 10, 2
_IN_A_TRANSFER = "of SYNs within a transfer"
_SYNS = [options for options in FLOODS.values() if "-S" in options]
SECONDS_PER_ROUND = 4  # the switch caches a flow for 10 s after its last packet
# Health checks, retries, pings and an early stream, each at nearly 300 packets/s.
LOOK_ALIKES = [f"-i u3400 {each}" for each in ("-S -p 80", "-S -p 81", "--icmp", "--udp -d 200")]


def run() -> Iterator[Result]:
    alone, _ = _measure(None)
    among, about = _measure(SECONDS_PER_ROUND)
    yield Result("Benign flows in the switch", about, "10,000", None)
    for kind, times in among.items():
        ratio = median(times) / median(alone[kind])
        yield Result(
            f"Time to block {len(times)} floods {kind}, among them",
            f"median {median(times):.3f} s (slowest {max(times):.2f}) against "
            f"{median(alone[kind]):.3f} s: {ratio:.1f} times",
            "no target" if kind == _IN_A_TRANSFER else "at most twice, and all stopped",
            None if kind == _IN_A_TRANSFER else ratio <= 2 and max(times) < float("inf"),
        )


def _measure(seconds_per_round: int | None) -> tuple[dict[str, list[float]], str]:
    with stock_lab(f"single,{2 + COUNT + 2 * FEW + 2 * PAIRS}") as lab:
        victim, *others, _ = lab.network.hosts
        attackers, talkers = others[: -2 * PAIRS], others[-2 * PAIRS :]
        about = _fill(lab, talkers, seconds_per_round) if seconds_per_round else ""
        timed = partial(time_floods, victim, seconds=FLOOD_SECONDS)
        times = {
            "of true sources": timed(attackers[:COUNT]),
            "of spoofed sources": timed(attackers[COUNT:-FEW], SPOOFED),
            _IN_A_TRANSFER: timed(attackers[-FEW:], _SYNS, partial(transfer, victim)),
        }
        if seconds_per_round:  # slow refreshes must not make an innocent look like a flood
            for talker, options in zip(talkers, cycle(LOOK_ALIKES)):
                start_hping(talker, victim, options, seconds=0.7).wait()
            load_heavily(lab)
        attacking = {(1, lab.network.hosts.index(attacker) + 1) for attacker in attackers}
        assert not [block.line for block in lab.controller.blocks() if block.port not in attacking]
    return times, about


def _fill(lab: Lab, hosts: list[Host], seconds_per_round: int) -> str:
    for subnet, host in enumerate(hosts):
        adding = (f"ip address add {each}/16 dev {host.interface}" for each in addresses(subnet))
        # Every lab shares the kernel's table of neighbours, which holds 1,024 that may expire.
        peer = hosts[subnet ^ 1]
        known = (
            f"ip neighbour add {each} lladdr {peer.mac} dev {host.interface}"
            for each in addresses(subnet ^ 1)
        )
        host.run("sh", "-ec", ";".join([*adding, *known]))
    seconds = 120 + (COUNT + 2 * FEW) * (FLOOD_SECONDS + 1)
    for process in [
        host.start(sys.executable, "-m", "benchmarks.chatter", n, n + 1, seconds_per_round, seconds)
        for n, host in [*enumerate(hosts)][::2]
    ]:
        assert process.stdout and process.stdout.readline() == "all are talking\n"
    time.sleep(seconds_per_round + 1)
    plain = f"table={Table.COUNT:d},cookie={cookie(Kind.COUNT):#x}/0xffffff0000000007"
    said = lab.sandbox.run("ovs-ofctl", "-OOpenFlow13", "dump-aggregate", "s1", plain)
    flows = int(re.findall(r"flow_count=(\d+)", said)[0])
    assert flows >= 10_000, said
    said = lab.sandbox.run("ovs-appctl", "upcall/show")
    cached, walk = re.findall(r"current (\d+).*dump duration : (\d+)", said, re.DOTALL)[0]
    return f"{flows:,} flows counted, {int(cached):,} cached, which the switch walks in {walk} ms"
