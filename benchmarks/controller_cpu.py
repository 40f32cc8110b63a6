"""What a fat-tree of 20 switches under benign load costs the controller, and the switches."""

import signal
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.results import Result
from sdn_guard.lab.generators import Generators
from sdn_guard.lab.runner import Defence, open_lab
from sdn_guard.lab.scenario import Scenario
from sdn_guard.lab.usage import cpu_seconds
from sdn_guard.places import DEFAULT_HTTP

HOSTS, SECONDS = 16, 15
_KINDS = (("web", 5), ("video", 200), ("dns", 100), ("rpc", 100))


def run() -> Iterator[Result]:
    # Every host is a client in one pod and a server to another, and every edge switch is busy.
    traffic: list[dict[str, Any]] = [
        {"kind": kind, "rate": rate, "from": f"h{n + 1}", "to": f"h{(n + 5) % HOSTS + 1}"}
        for n in range(HOSTS)
        for kind, rate in [_KINDS[n % len(_KINDS)]]
    ]
    document = {"topology": "fattree,4", "seconds": 2 * SECONDS + 6, "traffic": traffic}
    scenario = Scenario.model_validate(document)
    plan = scenario.plan(0)
    with open_lab(scenario, Defence({"http": DEFAULT_HTTP}), plan) as lab:
        switch = next(
            pid for pid, words in lab.sandbox.processes() if words[:1] == ["ovs-vswitchd"]
        )
        Generators(lab.network, plan).cue()
        time.sleep(3)
        ours, guarded = _shares(lab.controller.process.pid, switch)
        assert not lab.controller.blocks()
        lab.controller.stop(signal.SIGKILL)  # the rules stay, and the traffic goes on
        time.sleep(1)
        (unpolled,) = _shares(switch)
    yield Result(
        "CPU in a fat-tree of 20 switches under benign load",
        f"the controller and its service take {ours:.1%} of a core; Open vSwitch takes "
        f"{guarded:.1%}, and {unpolled:.1%} with the same rules and no controller",
        "15% for the controller",
        ours <= 0.15,
    )


def _shares(*pids: int) -> list[float]:
    before = list(map(cpu_seconds, pids))
    time.sleep(SECONDS)
    return [(cpu_seconds(pid) - used) / SECONDS for pid, used in zip(pids, before, strict=True)]
