"""Half an hour of hping3 with random sources."""

import os
import re
import time
from collections.abc import Iterator

from benchmarks.results import Result
from benchmarks.stock_tools import start_hping, stock_lab
from sdn_guard.lab.usage import resident_bytes
from sdn_guard.places import DEFAULT_HTTP

MINUTES = float(os.environ.get("SOAK_MINUTES", 30))


def run() -> Iterator[Result]:
    with stock_lab("linear,3", {"http": DEFAULT_HTTP}) as lab:
        victim, bystander, attacker = lab.network.hosts
        hping = start_hping(attacker, victim, "--flood --rand-source -S -p 80", MINUTES * 60)
        ping = bystander.start("ping", "-q", "-w", round(MINUTES * 60), victim.ip)
        time.sleep(MINUTES * 10)
        memory = [resident_bytes(lab.controller.process.pid) / 1e6]
        while hping.poll() is None:
            time.sleep(5)
            memory.append(resident_bytes(lab.controller.process.pid) / 1e6)
        loss = re.findall(r"(\S+) packet loss", ping.communicate()[0])[0]
        log = lab.controller.log()
    lost, blocks = log.count("disconnected"), log.count("BLOCKED")
    yield Result(
        f"Soak, {MINUTES:g} minutes of random sources flat out",
        f"memory {memory[0]:.1f} MB after {MINUTES / 6:g} minutes, "
        f"at most {max(memory):.1f} MB later; "
        f"{lost} disconnections; {blocks} block(s); a bystander lost {loss} of its pings",
        "memory within 5%, no disconnection",
        max(memory) <= 1.05 * memory[0] and not lost and "Traceback" not in log,
    )
