"""The Gaussian mixture paper on CIC-DDoS2019, by stratified 5-fold."""

from collections.abc import Iterator

from benchmarks.public_data import CIC, files, percents
from benchmarks.results import Result
from sdn_guard.datasets.reader import read_table
from sdn_guard.evaluation.evaluate import evaluate
from sdn_guard.evaluation.training import Method


def run() -> Iterator[Result]:
    table = read_table(files(CIC))
    for preset in ("paper", None):
        outcome = evaluate(table, Method("gmm", preset=preset), split="stratified", folds=5)
        facts = outcome.facts()
        yield Result(
            f"gmm with {'the published' if preset else 'our'} settings",
            percents(facts, "balanced_accuracy", "recall", "false_positive_rate", "twin_share")
            + f"; {facts['feature_count']:.0f} features, {facts['training_seconds']:.0f} s a fit",
            "published 98.7%" if preset else "99.5% balanced accuracy",
            None if preset else facts["balanced_accuracy"] >= 0.995,
        )
