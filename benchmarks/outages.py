"""Random outages with no attack, on fresh seeds: is any innocent host harmed?

RUNS sets how many, and SEED the first seed, to repeat a run. With CONTROL=1 neither lab is
defended, so whatever harm shows is the measurement's own noise. So is a difference in a run in
which the controller made no rule, since its twin then did exactly the same. Both kinds are listed.
"""

import os
import re
import secrets
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier, BrokenBarrierError

from benchmarks.results import Result
from sdn_guard.errors import UserError
from sdn_guard.lab.harm import Harm, measure_harm
from sdn_guard.lab.random_outages import random_outage
from sdn_guard.lab.runner import NO_DEFENCE, Defence, Run, run_scenario
from sdn_guard.lab.scenario import Scenario
from sdn_guard.output.text import quietly

MOST_CONNECTIONS_SIDE_BY_SIDE = 700  # a second: two labs with more overload two cores
_Outcome = tuple[Harm, list[str]]  # and what the controller logged of its rules


def run() -> Iterator[Result]:
    runs = int(os.environ.get("RUNS", 100))
    first = int(os.environ.get("SEED") or secrets.randbelow(10**9))
    defence = NO_DEFENCE if os.environ.get("CONTROL") else Defence()
    harmed: list[str] = []
    noisy: list[str] = []
    failed, with_rules = [], 0
    for seed, scenario, outcome in _in_turn(range(first, first + runs), defence):
        try:
            harm, rules = outcome.result()
        except UserError as error:
            failed.append(str(seed))
            lines = [f"the lab failed: {error}"]
        else:
            with_rules += bool(rules)
            if harm.harmed_hosts:
                (harmed if rules else noisy).append(f"{', '.join(harm.harmed_hosts)} (seed {seed})")
            lines = [f"HARM {stream}" for stream in harm.losses] or ["no harm"]
            lines += rules or ["no rule"]
        print(f"seed {seed}: {_outline(scenario)}", *lines, sep="\n    ", file=sys.stderr)
    yield Result(
        f"Hosts harmed in {runs} random outages from seed {first}",
        f"in {len(harmed)} of the {with_rules} runs with a rule: {'; '.join(harmed) or 'none'}; "
        f"below 95% in {len(noisy)} with no rule: {'; '.join(noisy) or 'none'}; "
        f"labs that failed: {', '.join(failed) or 'none'}",
        "none",
        not (harmed or failed),
    )


def _in_turn(seeds: range, defence: Defence) -> Iterator[tuple[int, Scenario, Future[_Outcome]]]:
    """To save time, the next labs are built from the last second of the traffic before."""
    playing: list[tuple[int, Scenario, Future[_Outcome]]] = []
    with ThreadPoolExecutor(2) as pairs:
        for seed in seeds:
            scenario, ready = random_outage(seed), Barrier(3)
            if _new_connections(scenario) > MOST_CONNECTIONS_SIDE_BY_SIDE:
                yield from playing
                playing.clear()
                yield seed, scenario, pairs.submit(_one_after_the_other, scenario, seed, defence)
                continue
            playing.append(
                (seed, scenario, pairs.submit(_side_by_side, scenario, seed, defence, ready))
            )
            with suppress(BrokenBarrierError):
                ready.wait()
                time.sleep(scenario.seconds - 1)
            if len(playing) > 1:
                yield playing.pop(0)
        yield from playing


def _new_connections(scenario: Scenario) -> float:
    """A second. A load balancer opens one of its own for each."""
    rate = sum(each.rate for each in scenario.traffic if each.kind == "http")
    return rate * (1 + any(service.backends for service in scenario.services))


def _side_by_side(scenario: Scenario, seed: int, defence: Defence, ready: Barrier) -> _Outcome:
    """Both labs start their traffic together, so that the machine's load falls on both."""

    def play(chosen: Defence) -> Run:
        try:
            return run_scenario(scenario, seed, chosen, quietly, lambda _: ready.wait())
        finally:
            ready.abort()

    with ThreadPoolExecutor(2) as labs:
        runs = [labs.submit(play, each) for each in (defence, NO_DEFENCE)]
    for error in (each.exception() for each in runs):
        if error and not isinstance(error, BrokenBarrierError):
            raise error
    return _compare(*(each.result() for each in runs))


def _one_after_the_other(scenario: Scenario, seed: int, defence: Defence) -> _Outcome:
    return _compare(
        *(run_scenario(scenario, seed, each, quietly) for each in (defence, NO_DEFENCE))
    )


def _compare(defended: Run, undefended: Run) -> _Outcome:
    rules = re.findall("(?:LIMITED|BLOCKED|METERED|RELEASED) .*", defended.log)
    return measure_harm(defended, undefended), rules


def _outline(scenario: Scenario) -> str:
    load, (event,) = scenario.traffic[0], scenario.events
    setting = [scenario.topology, *(role.role for role in scenario.roles)] + [
        "IPv6"
    ] * scenario.ipv6
    return (
        f"{', '.join(setting)}; {load.kind} at {load.rate:g}/s to {scenario.services[0].program}; "
        f"{event} at {event.start:g} s for {event.seconds:g} s"
    )
