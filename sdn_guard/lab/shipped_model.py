"""`python -m sdn_guard.lab.shipped_model DATASET`: train the model that the package ships."""

import hashlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from sdn_guard.datasets.writer import card_path
from sdn_guard.detectors.greedy_tree import GreedyDecisionTreeClassifier
from sdn_guard.detectors.model_file import ATTACK, BENIGN
from sdn_guard.features.columns import FEATURE_SET, FEATURES
from sdn_guard.settings import SHIPPED_MODEL

# A window that an attack only touches shows mostly what came before or after it.
LEAST_OVERLAP = 0.9
LAG_SECONDS = 0.5  # a busy lab reports the last packets of an attack this late
ROWS_PER_SENDER = {ATTACK: 100, BENIGN: 300}


def clear_rows(dataset: Path) -> pd.DataFrame:
    """The rows that have one right answer, and on which the controller would ask for it."""
    rows = pd.read_parquet(dataset)
    # What else a source sends while it floods is neither: the source is convicted either way.
    attacked_at = rows["dt"].where(rows["label"] == ATTACK)
    by_source = attacked_at.groupby([rows[key] for key in ("run_id", "switch", "port_no", "src")])
    latest = by_source.ffill().fillna(0)
    is_benign = (rows["label"] == BENIGN) & (rows["dt"] - latest > LAG_SECONDS)
    is_clear = is_benign | (rows["attack_overlap"] >= LEAST_OVERLAP)
    rows = rows[is_clear & (rows["excused"] == 0)].sample(frac=1, random_state=0)
    # An attack or a monitor on fifty flows is one example, and must not outweigh fifty on one.
    nth = rows.groupby(["run_id", "switch", "port_no", "packet_kind", "attack_kind"]).cumcount()
    return rows[nth < rows["label"].map(ROWS_PER_SENDER)].sort_index()


def train(rows: pd.DataFrame, features: Sequence[str]) -> GreedyDecisionTreeClassifier:
    return GreedyDecisionTreeClassifier(
        max_features=5,
        max_leaf_nodes=6,  # any more go to fitting a few recorded streams
        tol=-0.02,  # a feature that finds more attacks may first cost a little precision
        class_weight={BENIGN: 3, ATTACK: 1},  # blocking an innocent is the worse mistake
        cv=4,
        n_jobs=-1,
        random_state=0,
    ).fit(rows[list(features)], rows["label"], groups=rows["run_id"])


def main(dataset: Path) -> None:
    rows, card = clear_rows(dataset), json.loads(card_path(dataset).read_text())
    training = {
        "data": "sdn-guard dataset generate",
        "data_sha256": hashlib.sha256(dataset.read_bytes()).hexdigest(),
        "recipe": card["recipe"],
        "versions": card["versions"],
        "labels": card["labels"],
        "runs": len(card["runs"]),
        "rows": len(rows),
        "rows_left_out": card["rows"] - len(rows),
        "rows_by_kind": rows["attack_kind"].value_counts().to_dict(),
    }
    model = train(rows, list(FEATURES)).to_model(FEATURE_SET, training)
    model.save(SHIPPED_MODEL)
    print(f"Wrote {SHIPPED_MODEL}: {model.leaf_count} leaves on {', '.join(model.features)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
