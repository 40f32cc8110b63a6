"""The shipped scenarios on the kernel datapath, in the emulator if this kernel lacks it.

They are judged on outcomes and not on times. SCENARIOS and IP_VERSIONS choose as for `scenarios`.
"""

import sys
from collections.abc import Iterator

from benchmarks import scenarios
from benchmarks.results import Result
from sdn_guard.lab.emulator import emulate
from sdn_guard.lab.sandbox import has_kernel_datapath

SLOWDOWN = 2  # a block takes seconds there, and some floods would end before it


def run() -> Iterator[Result]:
    if has_kernel_datapath():
        yield from scenarios.run("kernel")
    else:
        failed = emulate([sys.executable, "-m", "benchmarks.kernel_scenarios"])
        yield Result("Scenarios in the emulator", "as above", "every target met", not failed)


if __name__ == "__main__":
    missed = 0
    for result in scenarios.run("kernel", SLOWDOWN):
        print(result, flush=True)
        missed += not result.is_met
    sys.exit(missed > 0)
