"""`python -m sdn_guard.lab.shipped_model DATASET`: train the model that the package ships."""

import hashlib
import json
import sys
from pathlib import Path

from sdn_guard.datasets.reader import read_table
from sdn_guard.datasets.writer import card_path
from sdn_guard.evaluation.training import train
from sdn_guard.settings import SHIPPED_MODEL


def main(dataset: Path) -> None:
    model, card = train(read_table(dataset)), json.loads(card_path(dataset).read_text())
    model.training.update(
        data_sha256=hashlib.sha256(dataset.read_bytes()).hexdigest(),
        runs=len(card["runs"]),
        **{key: card[key] for key in ("recipe", "versions", "labels")},
    )
    model.save(SHIPPED_MODEL)
    print(f"Wrote {SHIPPED_MODEL}: {model.size} on {', '.join(model.features)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
