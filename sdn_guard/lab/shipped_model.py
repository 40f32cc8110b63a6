"""`python -m sdn_guard.lab.shipped_model DATASET...`: train the model that the package ships."""

import hashlib
import json
import sys
from pathlib import Path

from sdn_guard.datasets.reader import read_table
from sdn_guard.datasets.writer import card_path
from sdn_guard.evaluation.training import train
from sdn_guard.settings import SHIPPED_MODEL


def main(datasets: list[Path]) -> None:
    model = train(read_table(datasets))
    cards = [json.loads(card_path(each).read_text()) for each in datasets]
    model.training.update(
        data_sha256=[hashlib.sha256(each.read_bytes()).hexdigest() for each in datasets],
        runs=sum(len(card["runs"]) for card in cards),
        recipes=[card["recipe"] for card in cards],
        **{key: cards[0][key] for key in ("versions", "labels")},
    )
    model.save(SHIPPED_MODEL)
    print(f"Wrote {SHIPPED_MODEL}: {model.size} on {', '.join(model.features)}")


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
