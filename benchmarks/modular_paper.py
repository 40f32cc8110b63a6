"""The modular paper's stages on NSL-KDD: fitted to 80% of the training file."""

from collections.abc import Iterator
from typing import Any

from benchmarks.public_data import KDD_TEST, KDD_TRAIN, files, percents
from benchmarks.results import Result
from sdn_guard.datasets.reader import read_table
from sdn_guard.evaluation.evaluate import evaluate, evaluate_model
from sdn_guard.evaluation.training import Method

_ONE_RBF = {"max_modules": 1, "kernel": "rbf", "sample_rows": 3000, "budget": 8}
STAGES = {
    "SVM": Method("modular", {**_ONE_RBF, "matrix": None}),
    "SVM and PCA": Method("modular", _ONE_RBF),
    "SVM, PCA and k-means": Method("modular", {"clustering": "k-means"}),
    "SVM, PCA and fuzzy c-means": Method("modular"),
}


def said(facts: dict[str, Any]) -> str:
    by_category = ", ".join(
        f"{name} {share:.1%}" for name, share in facts["recall_by_category"].items()
    )
    return f"{percents(facts, 'recall', 'false_positive_rate')} ({by_category})"


def run() -> Iterator[Result]:
    table = read_table(files(KDD_TRAIN))
    novel = read_table(files(KDD_TEST), features=list(table.features))
    for stage, method in STAGES.items():
        outcome = evaluate(table, method, split="monte-carlo", folds=1)
        model, facts = outcome.folds[0].model, outcome.facts()
        assert model
        on_novel = evaluate_model(model, novel).facts()
        measured = f"{said(facts)}; KDDTest+: {said(on_novel)}; {model.size}"
        measured += f", {facts['training_seconds']:.0f} s"
        yield Result(stage, measured, "a stage of the paper", None)
    for what, found, least, most in (
        ("the split", facts, 0.995, 0.003),
        ("KDDTest+", on_novel, 0.704, 0.069),
    ):
        is_met = found["recall"] > least and found["false_positive_rate"] <= most
        yield Result(
            f"modular on {what}", said(found), f"over {least:.1%}, at most {most:.1%}", is_met
        )
    single = evaluate(table, "svm", split="monte-carlo", folds=1).facts()
    ratio = facts["throughput"] / single["throughput"]
    yield Result(
        "modular beside scikit-learn's single SVM",
        f"{facts['throughput']:,.0f} rows/s against {single['throughput']:,.0f}: "
        f"{ratio:.1f} times; that SVM scores {said(single)}",
        "10 times",
        ratio >= 10,
    )
