"""`python -m benchmarks [NAME...]` runs them all, or those named, and fails on a missed target."""

import importlib
import sys

NAMES = (
    "poll_speed",
    "time_to_block",
    "under_fire",
    "generator_speed",
    "scenarios",
    "unseen_runs",
    "dataset_speed",
    "soak",
)


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"no benchmark {', '.join(unknown)}: there are {', '.join(NAMES)}")
    missed = 0
    for name in sys.argv[1:] or NAMES:
        for result in importlib.import_module(f"benchmarks.{name}").run():
            print(result, flush=True)
            missed += not result.is_met
    sys.exit(f"{missed} target(s) missed" if missed else 0)


main()
