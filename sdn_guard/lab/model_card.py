"""`python -m sdn_guard.lab.model_card DATASET...`: the measured part of docs/model.md."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sdn_guard.datasets.reader import read_table
from sdn_guard.datasets.table import Table
from sdn_guard.detectors.model import ATTACK, Model
from sdn_guard.detectors.model_file import load_model
from sdn_guard.evaluation.explanation import outline
from sdn_guard.evaluation.training import train
from sdn_guard.settings import SHIPPED_MODEL


def about(model: Model) -> Iterator[str]:
    """The paragraphs that follow from the shipped file alone."""
    facts = model.training
    yield "\n".join(["```", *outline(model), "```"])
    yield (
        f"It has {model.size} and {len(model.features)} features, and was learnt from "
        f"{facts['rows']:,} rows of {facts['runs']} runs."
    )


def _rules(model: Model) -> list[str]:
    rules = model.training["rules"]
    return sorted(" and ".join(f"`{name}` > {x:.3g}" for name, x in rule.items()) for rule in rules)


def _scores(model: Model, others: list[Table]) -> str:
    verdicts = [model.predict(t.features[model.features][t.is_clear]) == ATTACK for t in others]
    is_flagged = np.concatenate(verdicts)
    is_attack = np.concatenate([table.labels[table.is_clear] == ATTACK for table in others])
    return f"{is_flagged[is_attack].mean():.1%} | {is_flagged[~is_attack].mean():.2%}"


def main(datasets: list[Path]) -> None:
    print(*about(load_model(SHIPPED_MODEL)), sep="\n\n")
    print("\n| Recording | Recall | False positive rate | Rules |\n|---|---|---|---|")
    tables = list(map(read_table, datasets))
    for number, table in enumerate(tables, 1):
        model, others = train(table), [other for other in tables if other is not table]
        print(f"| {number} | {_scores(model, others)} | {'; '.join(_rules(model))} |", flush=True)


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
