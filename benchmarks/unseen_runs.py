"""The shipped model, live, on seeds, topologies and rates that its training never saw."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.results import Result
from sdn_guard.lab.random_scenarios import DIRECT_FLOODS, UNSEEN_TOPOLOGIES, random_scenario
from sdn_guard.lab.runner import Defence, run_scenario
from sdn_guard.lab.scoring import score

RUNS, FIRST_SEED = 50, 7_000_000


def run() -> Iterator[Result]:
    floods, missed, innocents, benign_hosts = 0, Counter[str](), [], 0
    for seed in range(FIRST_SEED, FIRST_SEED + RUNS):
        scenario = random_scenario(seed, 7, UNSEEN_TOPOLOGIES, DIRECT_FLOODS, flood_count=4)
        result = score(run_scenario(scenario, seed, Defence(), lambda _: None))
        floods += len(result.attacks)
        benign_hosts += len(scenario.layout.hosts) - len(result.attacks)
        missed.update(f"{a.kind} (seed {seed})" for a in result.attacks if a.time_to_block is None)
        innocents += [f"{host} (seed {seed})" for host in result.innocent_hosts_blocked]
    yield Result(
        f"Direct floods blocked in {RUNS} unseen runs",
        f"{floods - missed.total()} of {floods}; missed: {', '.join(missed) or 'none'}",
        "at least 99%",
        missed.total() <= 0.01 * floods,
    )
    yield Result(
        "Benign hosts blocked in those runs",
        f"{len(innocents)} of {benign_hosts} {', '.join(innocents)}".strip(),
        "none",
        not innocents,
    )
