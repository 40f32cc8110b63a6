"""The shipped model, live, on seeds, topologies and rates that its training never saw."""

from collections.abc import Iterator

from benchmarks.results import Result
from sdn_guard.lab.controller import logged_blocks
from sdn_guard.lab.random_scenarios import DIRECT_FLOODS, UNSEEN_TOPOLOGIES, random_scenario
from sdn_guard.lab.runner import Defence, run_scenario
from sdn_guard.lab.scoring import score

RUNS, FIRST_SEED = 50, 9_000_000


def run() -> Iterator[Result]:
    floods, benign_hosts = 0, 0
    missed: list[str] = []
    blocked: list[str] = []
    congested: list[str] = []
    metered: list[str] = []
    for seed in range(FIRST_SEED, FIRST_SEED + RUNS):
        scenario = random_scenario(
            seed, 8, UNSEEN_TOPOLOGIES, DIRECT_FLOODS, 4, floods_persist=True
        )
        result = score(run_scenario(scenario, seed, Defence(), lambda _: None))
        floods += len(result.attacks)
        benign_hosts += len(scenario.layout.hosts) - len(result.attacks)
        missed += [f"{a.kind} (seed {seed})" for a in result.attacks if a.time_to_block is None]
        metered += [line for line in result.blocks if line.startswith("METERED")]
        ports_with_blocks = {block.port for block in logged_blocks("\n".join(result.blocks))}
        for host in result.innocent_hosts_blocked:
            has_block = scenario.layout.port_of(host) in ports_with_blocks
            (blocked if has_block else congested).append(f"{host} (seed {seed})")
    yield Result(
        f"Direct floods blocked in {RUNS} unseen runs",
        f"{floods - len(missed)} of {floods}; missed: {', '.join(missed) or 'none'}",
        "at least 99%",
        len(missed) <= 0.01 * floods,
    )
    yield Result(
        "Benign hosts blocked in those runs",
        f"{', '.join(blocked) or 'none'} of {benign_hosts}; {len(metered)} streams metered; "
        f"unheard for a second with no rule against them: {', '.join(congested) or 'none'}",
        "none",
        not blocked,
    )
