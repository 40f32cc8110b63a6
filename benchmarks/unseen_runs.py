"""The shipped model, live, on fresh seeds and on topologies that its training never saw.

RUNS sets how many runs, and SEED the first seed.
"""

import os
import secrets
import sys
from collections.abc import Iterator

from benchmarks.results import Result
from sdn_guard.lab.controller import logged_blocks
from sdn_guard.lab.random_floods import DIRECT_FLOODS
from sdn_guard.lab.random_scenarios import UNSEEN_TOPOLOGIES, random_scenario
from sdn_guard.lab.runner import Defence, Run, run_scenario
from sdn_guard.lab.scoring import score
from sdn_guard.output.text import quietly
from traffic_gen.stream import Stream

SECONDS, FLOODS_IN_A_RUN, SLOWEST_FLOOD = 9, 4, 100


def run() -> Iterator[Result]:
    runs = int(os.environ.get("RUNS", 100))
    first = int(os.environ.get("SEED") or 10**6 + secrets.randbelow(10**9))
    floods = missed = metered = 0
    wronged: list[str] = []
    for seed in range(first, first + runs):
        scenario = random_scenario(
            seed, SECONDS, UNSEEN_TOPOLOGIES, DIRECT_FLOODS, FLOODS_IN_A_RUN, True, SLOWEST_FLOOD
        )
        played = run_scenario(scenario, seed, Defence(), quietly)
        result, sent = score(played), [each for each in played.sent if each.stream.is_attack]
        pairs = zip(sent, result.attacks, strict=True)
        passed = [_outline(each.stream) for each, got in pairs if got.time_to_block is None]
        rules = _rules_against_innocents(played)
        floods, missed = floods + len(sent), missed + len(passed)
        metered += sum(line.startswith("METERED") for line in result.blocks)
        wronged += [f"{line} (seed {seed})" for line in rules]
        print(
            f"seed {seed}", *(f"missed {p}" for p in passed), *rules, sep="\n    ", file=sys.stderr
        )
    yield Result(
        f"Floods stopped in {runs} runs from seed {first}",
        f"{floods - missed} of {floods}",
        "at least 99%",
        missed <= 0.01 * floods,
    )
    measured = f"{'; '.join(wronged) or 'none'}; {metered} streams rate-limited"
    yield Result("Rules against innocent hosts in those runs", measured, "none", not wronged)


def _rules_against_innocents(played: Run) -> list[str]:
    port_of = played.scenario.layout.port_of
    guilty = {port_of(each.host) for each in played.sent if each.stream.is_attack}
    return [rule.line for rule in logged_blocks(played.log, "LIMITED") if rule.port not in guilty]


def _outline(stream: Stream) -> str:
    pace = f"{stream.rate:.0f}/s" if stream.rate else "flat out"
    shown = ("port", "ports", "payload", "size", "random_sizes", "tcp_options", "icmp_type")
    facts = (f"{name} {value}" for name in shown if (value := getattr(stream, name)))
    return f"{stream.kind} at {pace}: {', '.join(facts)}"
