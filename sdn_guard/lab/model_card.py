"""`python -m sdn_guard.lab.model_card DATASET`: the measured part of docs/model.md, as Markdown."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from sklearn.model_selection import GroupKFold

from sdn_guard.detectors.model_file import ATTACK, Model, load_model
from sdn_guard.detectors.tree import Leaf
from sdn_guard.features.columns import AHUJA_FEATURES
from sdn_guard.lab.shipped_model import clear_rows, train
from sdn_guard.settings import SHIPPED_MODEL

FOLDS = 5


def outline(model: Model, index: int = 0, indent: str = "") -> Iterator[str]:
    node = model.tree[index]
    if isinstance(node, Leaf):
        score = node.probabilities[ATTACK]
        verdict = "attack" if score > 0.5 else "benign"
        yield f"{indent}{verdict} (score {score:.2f}, {node.rows:,} rows)"
        return
    yield f"{indent}if {model.features[node.feature]} > {node.threshold:.4g}:"
    yield from outline(model, node.right, indent + "    ")
    yield f"{indent}else:"
    yield from outline(model, node.left, indent + "    ")


def on_unseen_runs(rows: pd.DataFrame, features: Sequence[str]) -> pd.Series:
    """Each row's verdict from a search and a tree that never saw its run."""
    verdicts = pd.Series(0, index=rows.index)
    for seen, unseen in GroupKFold(FOLDS).split(rows, groups=rows["run_id"]):
        fitted = train(rows.iloc[seen], features)
        verdicts.iloc[unseen] = fitted.predict(rows.iloc[unseen][list(features)])
    return verdicts


def main(dataset: Path) -> None:
    rows, model = clear_rows(dataset), load_model(SHIPPED_MODEL)
    offered, is_attack = model.training["offered_features"], rows["label"] == ATTACK
    print("```", *outline(model), "```", sep="\n")

    print("\n| Features offered | Recall | False positive rate | Balanced accuracy |")
    print("|---|---|---|---|")
    held_out = on_unseen_runs(rows, offered)
    for title, verdicts in (
        ("All", held_out),
        ("Ahuja's alone", on_unseen_runs(rows, AHUJA_FEATURES)),
    ):
        recall, false_rate = verdicts[is_attack].mean(), verdicts[~is_attack].mean()
        print(
            f"| {title} | {recall:.1%} | {false_rate:.2%} | {(recall + 1 - false_rate) / 2:.1%} |"
        )

    print("\n| Attack | Rows | Recall on unseen runs | Recall with the kind left out |")
    print("|---|---|---|---|")
    for kind, its_rows in rows[is_attack].groupby("attack_kind"):
        never_seen = train(rows[rows["attack_kind"] != kind], offered).predict(its_rows[offered])
        unseen_runs = held_out[its_rows.index].mean()
        print(
            f"| {kind} | {len(its_rows):,} | {unseen_runs:.1%} | {never_seen.mean():.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
