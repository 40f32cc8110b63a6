"""The shipped scenarios on the kernel datapath, in the emulator if this kernel lacks it.

They are judged on outcomes and not on times. SCENARIOS and IP_VERSIONS choose as for `scenarios`.
"""

import sys
from collections.abc import Iterator
from typing import Any

from benchmarks import scenarios
from benchmarks.results import Result
from sdn_guard.lab.emulator import emulate
from sdn_guard.lab.parts import Traffic, expand
from sdn_guard.lab.sandbox import has_kernel_datapath
from sdn_guard.lab.scenario import Scenario

# The emulator forwards some 3,000 packets a second. Offered more, it leaves the controller
# seconds between its polls.
FASTEST_FLOOD, FASTEST_STREAM, SLOWDOWN = 1000, 200, 3


def run() -> Iterator[Result]:
    if has_kernel_datapath():
        yield from scenarios.run("kernel")
    else:
        failed = emulate([sys.executable, "-m", "benchmarks.kernel_scenarios"])
        yield Result("Scenarios in the emulator", "as above", "every target met", not failed)


def for_the_emulator(scenario: Scenario) -> Scenario:
    """Longer, and with lower rates."""
    traffic = [_stretched(e.model_dump(by_alias=True)) | _capped(e) for e in scenario.traffic]
    events = [_stretched(each.model_dump()) for each in scenario.events]
    return scenario.changed(seconds=scenario.seconds * SLOWDOWN, traffic=traffic, events=events)


def _stretched(part: dict[str, Any]) -> dict[str, Any]:
    return part | {k: part[k] * SLOWDOWN for k in ("start", "seconds", "every") if part.get(k)}


def _capped(traffic: Traffic) -> dict[str, float]:
    """A flood that is shared among many sources or victims needs all of its rate to be one."""
    if traffic.is_attack and max(len(expand(traffic.source)), len(expand(traffic.to))) > 1:
        return {}
    most = FASTEST_FLOOD if traffic.is_attack else FASTEST_STREAM
    return {"rate": min(traffic.rate or most, most)}


if __name__ == "__main__":
    missed = 0
    for result in scenarios.run("kernel", for_the_emulator):
        print(result, flush=True)
        missed += not result.is_met
    sys.exit(missed > 0)
