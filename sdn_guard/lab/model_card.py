"""`python -m sdn_guard.lab.model_card DATASET`: the measured part of docs/model.md, as Markdown."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from sdn_guard.core.features.columns import AHUJA_FEATURES
from sdn_guard.datasets.reader import read_table
from sdn_guard.datasets.table import Numbers, Table
from sdn_guard.detectors.model_file import load_model
from sdn_guard.evaluation.explanation import outline
from sdn_guard.evaluation.training import Method
from sdn_guard.settings import SHIPPED_MODEL

FOLDS = 5


def _verdicts(table: Table, seen: Numbers, unseen: Numbers) -> pd.Series:
    model = Method().fit(table, seen, is_grouped=True).model_
    return pd.Series(model.predict(table.features.iloc[unseen]), unseen)


def on_unseen_runs(table: Table, rows: Numbers) -> pd.Series:
    """Each row's verdict from a search and a tree that never saw its run."""
    folds = GroupKFold(FOLDS).split(rows, groups=table.groups[rows])
    return pd.concat(_verdicts(table, rows[a], rows[b]) for a, b in folds).sort_index()


def main(dataset: Path) -> None:
    table = read_table(dataset)
    rows = np.flatnonzero(table.is_clear)
    kinds, is_attack = np.asarray(table.kinds)[rows], table.labels[rows] == 1
    print("```", *outline(load_model(SHIPPED_MODEL)), "```", sep="\n")

    print("\n| Features offered | Recall | False positive rate | Balanced accuracy |")
    print("|---|---|---|---|")
    held_out = on_unseen_runs(table, rows)
    for title, verdicts in (
        ("All", held_out),
        (
            "Ahuja's alone",
            on_unseen_runs(replace(table, features=table.features[AHUJA_FEATURES]), rows),
        ),
    ):
        recall, false_rate = verdicts[is_attack].mean(), verdicts[~is_attack].mean()
        print(
            f"| {title} | {recall:.1%} | {false_rate:.2%} | {(recall + 1 - false_rate) / 2:.1%} |"
        )

    print("\n| Attack | Rows | Recall on unseen runs | Recall with the kind left out |")
    print("|---|---|---|---|")
    for kind in np.unique(kinds[is_attack]):
        its_rows = rows[kinds == kind]
        never_seen = _verdicts(table, rows[kinds != kind], its_rows)
        unseen_runs = held_out[its_rows].mean()
        print(
            f"| {kind} | {len(its_rows):,} | {unseen_runs:.1%} | {never_seen.mean():.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
