"""The shipped model, live, on fresh seeds and on topologies that its training never saw.

RUNS sets how many runs, and SEED the first seed.
"""

import os
import secrets
import sys
from collections.abc import Iterator

from benchmarks.results import Result
from sdn_guard.core.arrays import Floats
from sdn_guard.lab.controller import logged_blocks
from sdn_guard.lab.floods import TRICKLE_RATE, attack_arrivals
from sdn_guard.lab.generators import Sent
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
    floods = missed = held = 0
    wronged: list[str] = []
    for seed in range(first, first + runs):
        scenario = random_scenario(
            seed, SECONDS, UNSEEN_TOPOLOGIES, DIRECT_FLOODS, FLOODS_IN_A_RUN, True, SLOWEST_FLOOD
        )
        played = run_scenario(scenario, seed, Defence(), quietly)
        result, sent = score(played), [each for each in played.sent if each.stream.is_attack]
        outcomes = zip(sent, result.attacks, attack_arrivals(played), strict=True)
        passed = [(each, times) for each, got, times in outcomes if got.time_to_block is None]
        rules = _rules_against_innocents(played)
        floods, missed = floods + len(sent), missed + len(passed)
        kept_on = [each for each, times in passed if not _ends_in_a_trickle(each, times)]
        held += len(passed) - len(kept_on)
        wronged += [f"{line} (seed {seed})" for line in rules]
        said = (f"passed: {_outline(each.stream)}" for each in kept_on)
        print(f"seed {seed}, {scenario.topology}", *said, *rules, sep="\n    ", file=sys.stderr)
    yield Result(
        f"Floods stopped in {runs} runs from seed {first}",
        f"{floods - missed} of {floods}; {held} more ended in a trickle, but too late or beside a "
        "flood that passed",
        "at least 99%",
        missed <= 0.01 * floods,
    )
    measured = "; ".join(wronged) or "none"
    yield Result("Rules against innocent hosts in those runs", measured, "none", not wronged)


def _rules_against_innocents(played: Run) -> list[str]:
    port_of = played.scenario.layout.port_of
    guilty = {port_of(each.host) for each in played.sent if each.stream.is_attack}
    rules = logged_blocks(played.log, "LIMITED|METERED")
    return [rule.line for rule in rules if rule.port not in guilty]


def _ends_in_a_trickle(attack: Sent, arrivals: Floats) -> bool:
    """By its own packets alone. The score gives all of a victim's attackers one trickle."""
    return bool((arrivals > attack.outcome.ended - 2).sum() <= 2 * TRICKLE_RATE)


def _outline(stream: Stream) -> str:
    pace = f"{stream.rate:.0f}/s" if stream.rate else "flat out"
    shown = ("port", "ports", "payload", "size", "random_sizes", "tcp_options", "icmp_type")
    facts = (f"{name} {value}" for name in shown if (value := getattr(stream, name)))
    return f"{stream.kind} at {pace}: {', '.join(facts)}"
