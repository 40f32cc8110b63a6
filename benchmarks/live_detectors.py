"""The three detectors in the controller, on the same floods, loads and scenarios."""

from collections.abc import Iterator
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.dataset_speed import RECORDING, record
from benchmarks.results import Result
from benchmarks.stock_tools import FLOODS, load_heavily, stock_lab
from benchmarks.time_to_block import time_floods
from sdn_guard.datasets.reader import read_table
from sdn_guard.evaluation.training import train
from sdn_guard.lab.runner import Defence, run_scenario
from sdn_guard.lab.scenario import load_scenario
from sdn_guard.lab.scoring import score
from sdn_guard.output.text import quietly
from sdn_guard.settings import SHIPPED_MODEL

SCENARIOS = ("random-sources", "slow-attackers", "busy-day")


def run() -> Iterator[Result]:
    if not RECORDING.exists():
        record()
    table = read_table(RECORDING)
    yield from _try("the shipped tree", SHIPPED_MODEL)
    with TemporaryDirectory() as folder:
        for detector in ("gmm", "modular"):
            model, path = train(table, detector), Path(folder, f"{detector}.json")
            model.save(path)
            yield from _try(f"{detector} ({model.size})", path)


def _try(name: str, model: Path) -> Iterator[Result]:
    with stock_lab("single,6", {"model": model}) as lab:
        victim, *attackers, _ = lab.network.hosts
        times = dict(zip(FLOODS, time_floods(victim, attackers), strict=True))
        load_heavily(lab)
        innocents = {block.address for block in lab.controller.blocks()} - {a.ip for a in attackers}
    yield Result(
        f"{name}, against hping3, iperf3 and wrk",
        ", ".join(f"{flood} {seconds:.2f} s" for flood, seconds in times.items())
        + f"; innocents blocked: {', '.join(innocents) or 'none'}",
        "all stopped, no innocent",
        max(times.values()) < inf and not innocents,
    )
    for scenario in SCENARIOS:
        result = score(run_scenario(load_scenario(scenario), 0, Defence({"model": model}), quietly))
        wronged = result.innocent_hosts_blocked
        measured = f"time to block {result.time_to_block}; innocents blocked: {wronged or 'none'}"
        yield Result(f"{name}, {scenario}", measured, "no innocent", not wronged)
