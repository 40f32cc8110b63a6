"""Fitting and predicting beside plain scikit-learn, and growth to ten times the Ahuja data."""

import subprocess
import sys
import time
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import PredefinedSplit, cross_val_predict, train_test_split
from sklearn.tree import DecisionTreeClassifier

from benchmarks.public_data import AHUJA, files, write_ahuja_times_ten
from benchmarks.results import Result
from sdn_guard.datasets.reader import read_table
from sdn_guard.detectors import load_model
from sdn_guard.detectors.estimator import inner_folds
from sdn_guard.detectors.trees import CartClassifier, GreedyDecisionTreeClassifier
from sdn_guard.detectors.trials import Trial

_TRAIN = """
import re, sys, time
from sdn_guard.datasets.reader import read_table
from sdn_guard.evaluation.training import train
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
before, began = peak(), time.perf_counter()
train(read_table(sys.argv[1]))
print(time.perf_counter() - began, peak() - before)
"""


def plain_loop(rows: Any, labels: Any, seed: int) -> tuple[list[int], DecisionTreeClassifier]:
    """The same search, folds and stopping rule, written the obvious way."""
    tree, folds = (
        DecisionTreeClassifier(random_state=seed),
        PredefinedSplit(inner_folds(labels, None, 3, seed)),
    )
    selected: list[int] = []
    last = -np.inf
    while unused := [column for column in range(rows.shape[1]) if column not in selected]:
        guesses = (
            cross_val_predict(tree, rows[:, [*selected, c]], labels, cv=folds) for c in unused
        )
        trials = [
            Trial(c, confusion_matrix(labels, g)) for c, g in zip(unused, guesses, strict=True)
        ]
        if (best := min(trials, key=lambda trial: trial.errors)).score <= last:
            break
        selected, last = [*selected, best.feature], best.score
    return selected, tree.fit(rows[:, selected], labels)


def _fastest(call: Any, times: int) -> float:
    return min(timeit.repeat(call, number=times, repeat=15)) / times


def run() -> Iterator[Result]:
    table = read_table(files(AHUJA))
    rows = np.ascontiguousarray(table.features)
    train, test, labels, truth = train_test_split(rows, table.labels, test_size=0.2, random_state=0)
    began = time.perf_counter()
    ours = GreedyDecisionTreeClassifier(random_state=0).fit(train, labels)
    halfway = time.perf_counter()
    selected, plain = plain_loop(train, labels, ours.estimator_.random_state)
    seconds = halfway - began, time.perf_counter() - halfway
    scores = ours.score(test, truth), plain.score(test[:, selected], truth)
    yield Result(
        "Fitting gdt, beside the plain loop",
        f"{seconds[0]:.2f} s against {seconds[1]:.1f} s, {seconds[1] / seconds[0]:.1f} times; "
        f"accuracy {scores[0]:.3%} against {scores[1]:.3%}; "
        f"the same features: {selected == ours.selected_features_.tolist()}",
        "5 times, no less accurate",
        seconds[1] >= 5 * seconds[0] and scores[0] >= scores[1],
    )
    with TemporaryDirectory() as folder:
        for fitted in (ours, CartClassifier(random_state=0).fit(train, labels)):
            fitted.to_model().save(Path(folder, "model.json"))
            model, chosen = (
                load_model(Path(folder, "model.json")),
                np.ascontiguousarray(rows[:, fitted.selected_features_]),
            )
            for batch, times, target in (
                (chosen, 1, 1),
                (chosen[:: len(chosen) // 10][:10], 200, 5),
            ):
                mine, theirs = (
                    _fastest(partial(each.predict, batch), times)
                    for each in (model, fitted.estimator_)
                )
                yield Result(
                    f"A loaded {model.detector} of {model.size} on {len(batch):,} rows",
                    f"{mine * 1e6:,.1f} µs against scikit-learn's {theirs * 1e6:,.1f}: "
                    f"{theirs / mine:.2f} times",
                    f"{target} time(s)",
                    theirs >= target * mine,
                )
        yield _growth(Path(folder, "large.csv"))


def _growth(large: Path) -> Result:
    (small,) = files(AHUJA)
    original = write_ahuja_times_ten(large)
    (short, _), (long, memory) = (
        map(float, subprocess.check_output([sys.executable, "-c", _TRAIN, path]).split())
        for path in (small, large)
    )
    numeric = 10 * original.select_dtypes("number").size * 8
    return Result(
        "Reading and fitting ten times the rows",
        f"{long:.1f} s against {short:.1f} s, {long / short:.1f} times; "
        f"{memory / 1e6:.0f} MB beyond the interpreter, "
        f"{memory / numeric:.1f} times the {numeric / 1e6:.0f} MB of numbers",
        "at most 15 times as long, and 5 times the numbers",
        long <= 15 * short and memory <= 5 * numeric,
    )
