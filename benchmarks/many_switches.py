"""One controller, and hundreds of simulated switches on a sealed lab's loopback."""

import asyncio
import gc
import itertools
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

import numpy as np

from benchmarks.fake_switch import FakeSwitch, packet_in, until
from benchmarks.frames import frame
from benchmarks.results import Result
from sdn_guard.core.identities import ICMP, TCP, UDP, Counter
from sdn_guard.lab.runner import Defence
from sdn_guard.lab.sandbox import sealed
from sdn_guard.lab.usage import resident_bytes
from sdn_guard.openflow.pipeline import COUNTER_BITS
from sdn_guard.places import DEFAULT_HTTP

SWITCHES = int(os.environ.get("SWITCHES", 500))
PORTS, FLOWS, FLOODS, FLOOD_RATE = 16, 200, 20, 5000


def run() -> Iterator[Result]:
    yield measure(SWITCHES, FLOODS)


def measure(switches: int, floods: int) -> Result:
    with sealed() as sandbox:
        controller = Defence({"http": DEFAULT_HTTP}).start(sandbox)
        command = [sys.executable, "-m", "benchmarks.many_switches", str(switches), str(floods)]
        network = sandbox.start(command, stderr=None, stdin=subprocess.PIPE)
        assert network.stdout and network.stdout.readline() == "ready\n", controller.log()
        cpu, began = controller.cpu_seconds(), time.monotonic()
        found = json.loads(network.stdout.readline())
        share = (controller.cpu_seconds() - cpu) / (time.monotonic() - began)
        megabytes, log = resident_bytes(controller.process.pid) / 1e6, controller.log()
    times = found["times"]
    is_sound = not (found["innocents"] or "disconnected" in log or "Traceback" in log)
    return Result(
        f"{switches} switches of {FLOWS} flows, all busy",
        f"at most {found['gap']:.2f} s between reads of a switch; {floods} floods blocked in a "
        f"median of {median(times):.2f} s, slowest {max(times):.2f} s; {found['innocents']} other "
        f"blocks; {megabytes:.0f} MB with the service; {share:.0%} of a core; "
        f"all were counting {found['setup']:.0f} s after they connected at once",
        "read each second, blocked within 1 s, under 500 MB",
        is_sound and found["gap"] <= 1 and max(times) <= 1 and megabytes < 500,
    )


async def _populate(switch: FakeSwitch, draw: random.Random) -> None:
    """One host on each port, and conversations between them."""
    await switch.connect()
    await until(lambda: len(switch.open_ports) == PORTS, "the ports to open")
    pairs = itertools.combinations(range(1, PORTS + 1), 2)
    for ends, protocol in draw.sample([*itertools.product(pairs, (TCP, UDP, ICMP))], FLOWS // 2):
        for near, far in (ends, ends[::-1]):
            hosts = (switch.number << 8 | port for port in (near, far))
            switch.send(packet_in(near, frame(next(hosts), next(hosts), protocol)))
    await until(lambda: switch.flows >= FLOWS, "the flows to be counted")


async def _flood(switch: FakeSwitch, draw: random.Random) -> float:
    """SYNs or pings within a conversation: no packet-in gives these away."""
    counters = [marked % 2**COUNTER_BITS for marked, _, _ in switch.entries]
    entry = draw.choice([at for at, counter in enumerate(counters) if counter == Counter.REQUEST])
    switch.set_rate(entry, FLOOD_RATE)
    began = time.monotonic()
    await until(lambda: switch.blocks, "a block")
    assert {port for _, port in switch.blocks} == {switch.entries[entry][1]}
    return switch.blocks[0][0] - began


async def _simulate(count: int, floods: int) -> None:
    draw, began = random.Random(), time.monotonic()
    switches = [
        FakeSwitch(number, PORTS, lambda counter: draw.uniform(5, 40) * (counter == Counter.PLAIN))
        for number in range(1, count + 1)
    ]
    await asyncio.gather(*(_populate(switch, draw) for switch in switches))
    setup = time.monotonic() - began
    gc.freeze()  # or the simulator's own pauses would count as the controller's
    await asyncio.sleep(5)
    print("ready", flush=True)
    began, times, attacked = time.monotonic(), [], draw.sample(switches, floods)
    for switch in attacked:
        await asyncio.sleep(draw.random())
        times.append(await _flood(switch, draw))
    reads = (
        [began, *(t for t in each.read_at if t > began), time.monotonic()] for each in switches
    )
    gap = max(np.diff(moments).max() for moments in reads)
    innocents = sum(len(switch.blocks) for switch in switches if switch not in attacked)
    print(
        json.dumps({"setup": setup, "gap": gap, "times": times, "innocents": innocents}), flush=True
    )
    await asyncio.sleep(2)  # while the controller's memory is read


if __name__ == "__main__":
    asyncio.run(_simulate(*map(int, sys.argv[1:])))
