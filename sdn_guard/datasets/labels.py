"""Say which rows are attacks, and of what kind."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdn_guard.datasets.cells import Batch, is_number
from sdn_guard.datasets.formats import PROTOCOL_NUMBERS
from sdn_guard.detectors.model import BENIGN_KIND, BENIGN_LABELS
from sdn_guard.errors import UserError

MAX_LABELS = 200
_UNKNOWN = ("?", "-", "na", "n/a", "#n/a", "null", "unknown")
_UNNAMED = ("1", "true", "yes")


def read_labels(batch: Batch, column: int) -> pd.Categorical:
    labels = batch.texts(column)
    if (is_unlabelled := np.asarray(labels.isna() | labels.isin(_UNKNOWN))).any():
        raise batch.fault(int(is_unlabelled.argmax()), column, "the label is missing")
    if (is_lines := np.asarray(labels.categories.str.contains("\n"))[labels.codes]).any():
        raise batch.fault(int(is_lines.argmax()), column, "a quotation mark is not closed")
    is_numeral = np.array([is_number(label) for label in labels.categories])[labels.codes]
    if is_numeral.mean() > 0.5:
        batch.numbers(column)  # a word among numbers is a slip, not a kind of attack
    return labels


def _renamed(values: pd.Categorical, names: list[str]) -> pd.Categorical:
    codes, distinct = pd.factorize(np.array([*names, "attack"], object))
    return pd.Categorical.from_codes(codes[values.codes], distinct).remove_unused_categories()


def attacks_and_kinds(
    labels: pd.Categorical,
    kinds: pd.Categorical | None,
    benign: Collection[str],
    where: str,
    may_lack_benign: bool,
) -> tuple[NDArray[np.int8], pd.Categorical]:
    names = [label.rstrip(".") for label in labels.categories]  # KDD99 ends each with a full stop
    if len(names) > MAX_LABELS:
        raise UserError(f"{where} has {len(names):,} different values: it is not a label")
    harmless = {label.strip().lower().rstrip(".") for label in benign} or set(BENIGN_LABELS)
    if not harmless & set(names) and (benign or len(names) > 1) and not may_lack_benign:
        raise UserError(
            f"{where} has the values {', '.join(sorted(names)[:10])}: "
            "say which is benign with --benign"
        )
    is_attack = np.array([name not in harmless for name in names])[labels.codes]
    if kinds is None or not set(names) - harmless <= set(_UNNAMED):
        kinds = _renamed(labels, ["attack" if name in _UNNAMED else name for name in names])
    else:
        protocols = {str(number): name for name, number in PROTOCOL_NUMBERS.items()}
        kinds = _renamed(kinds, [protocols.get(kind, kind) for kind in kinds.categories])
    kinds = kinds.set_categories(sorted({BENIGN_KIND, "attack", *kinds.categories}))
    kinds[is_attack & (kinds == BENIGN_KIND)] = "attack"
    kinds[~is_attack] = BENIGN_KIND
    return is_attack.astype(np.int8), kinds.remove_unused_categories()
