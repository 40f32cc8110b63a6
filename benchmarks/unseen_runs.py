"""The shipped model, live, on seeds, topologies and rates that its training never saw."""

import sys
from collections.abc import Iterator

from benchmarks.results import Result
from sdn_guard.lab.controller import logged_blocks
from sdn_guard.lab.random_scenarios import DIRECT_FLOODS, UNSEEN_TOPOLOGIES, random_scenario
from sdn_guard.lab.runner import Defence, run_scenario
from sdn_guard.lab.scoring import score
from sdn_guard.output.text import quietly

RUNS, FIRST_SEED = 50, 13_000_000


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
        result = score(run_scenario(scenario, seed, Defence(), quietly))
        floods += len(result.attacks)
        benign_hosts += len(scenario.layout.hosts) - len(result.attacks)
        missed += [f"{a.kind} (seed {seed})" for a in result.attacks if a.time_to_block is None]
        metered += [line for line in result.blocks if line.startswith("METERED")]
        at_fault = {
            block.port: block.line
            for block in logged_blocks("\n".join(result.blocks), "LIMITED|BLOCKED")
        }
        owners = {scenario.layout.port_of(host): host for host in scenario.layout.hosts}
        innocent = set(owners.values()) - {attack.host for attack in result.attacks}
        wronged = {
            owners[port]: line for port, line in at_fault.items() if owners[port] in innocent
        }
        blocked += [f"{host} (seed {seed}: {line})" for host, line in wronged.items()]
        unheard = innocent.intersection(result.innocent_hosts_blocked) - wronged.keys()
        congested += [f"{host} (seed {seed})" for host in unheard]
        print(f"seed {seed}: missed {missed}, blocked {blocked}", file=sys.stderr, flush=True)
    yield Result(
        f"Direct floods blocked in {RUNS} unseen runs",
        f"{floods - len(missed)} of {floods}; missed: {', '.join(missed) or 'none'}",
        "at least 99%",
        len(missed) <= 0.01 * floods,
    )
    yield Result(
        "Benign hosts blocked in those runs",
        f"{', '.join(blocked) or 'none'} of {benign_hosts}; {len(metered)} streams rate-limited; "
        f"unheard for a second with no rule against them: {', '.join(congested) or 'none'}",
        "none",
        not blocked,
    )
