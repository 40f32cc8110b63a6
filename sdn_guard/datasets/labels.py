"""Say which rows are attacks, and of what kind."""

import re
import shlex
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdn_guard.datasets.cells import Batch, NotNumbers, is_number
from sdn_guard.datasets.formats import PROTOCOL_NUMBERS
from sdn_guard.datasets.vocabulary import names_attack, names_benign
from sdn_guard.detectors.model import BENIGN_KIND, BENIGN_LABELS
from sdn_guard.errors import UserError, suggest

MAX_LABELS = 200
EMPTY = "empty"  # as a value of --benign, stands for every way to write no label
_UNLABELLED = ("?", "-", "na", "n/a", "#n/a", "null", "unknown", "unlabeled", "unlabelled")
_UNNAMED = ("1", "true", "yes")
_MOST_LISTED = 20


def _spelling(label: str) -> str:
    """KDD99 ends each label with a full stop. CIC-IDS2017's editions garble a dash in two ways."""
    label = re.sub(r"\\x9[67]|[\x96\u2013\u2014\ufffd]", "-", label)
    return " ".join(label.lower().split()).rstrip(".")


def labelled_rows(
    batch: Batch, column: int, benign: Collection[str], faults: dict[str, str]
) -> tuple[Batch, pd.Categorical]:
    """The rows that have a label, and their labels. A word among numbers is added to `faults`."""
    if not batch.is_plain(column):
        raise batch.fault(0, column, "a label cannot be a list or bytes")
    labels, harmless = batch.texts(column), set(map(_spelling, benign))
    is_unlabelled = np.array(labels.isna() | labels.isin(set(_UNLABELLED) - harmless))
    if _ends_in_total(batch):  # its label is the sum of the others
        is_unlabelled[-1] = True
    if is_unlabelled.any():
        batch, labels = _without_gaps(batch, labels, is_unlabelled, EMPTY in harmless)
    if not len(batch):
        return batch, labels
    if (is_lines := np.asarray(labels.categories.str.contains("\n"))[labels.codes]).any():
        raise batch.fault(int(is_lines.argmax()), column, "a quotation mark is not closed")
    is_numeral = np.array([is_number(label) for label in labels.categories])[labels.codes]
    if is_numeral.mean() > 0.5:  # a word among numbers is a slip, not a kind of attack
        is_slip = ~is_numeral & ~np.asarray(labels.isin({*harmless, *BENIGN_LABELS}))
        try:
            batch.take(np.flatnonzero(is_slip)[:1]).numbers(column)
        except NotNumbers as error:
            faults |= {**error.faults, **faults}
    return batch, labels


def _ends_in_total(batch: Batch) -> bool:
    first = next((cell for column in batch.columns if (cell := column[-1].as_py())), "")
    return bool(re.fullmatch(r"(grand )?totals?:?|sum:?", str(first).strip().lower()))


def _without_gaps(
    batch: Batch, labels: pd.Categorical, is_gap: NDArray[np.bool_], are_benign: bool
) -> tuple[Batch, pd.Categorical]:
    if are_benign:
        labels = labels.set_categories(labels.categories.union(pd.Index([EMPTY], dtype=object)))
        labels[is_gap] = EMPTY
    else:
        batch, labels = batch.take(np.flatnonzero(~is_gap)), labels[~is_gap]
    return batch, labels.remove_unused_categories()


def _renamed(values: pd.Categorical, names: list[str]) -> pd.Categorical:
    codes, distinct = pd.factorize(np.array([*names, "attack"], object))
    return pd.Categorical.from_codes(codes[values.codes], distinct).remove_unused_categories()


def attacks_and_kinds(
    labels: pd.Categorical,
    kinds: pd.Categorical | None,
    benign: Collection[str],
    where: str,
    is_known_format: bool,
    is_for_testing: bool,
) -> tuple[NDArray[np.int8], pd.Categorical]:
    names = [_spelling(label) for label in labels.categories]
    if len(names) > MAX_LABELS:
        raise UserError(f"{where} has {len(names):,} different values: it is not a label")
    harmless = set(filter(names_benign, names))
    if benign:
        harmless |= _as_asked(names, benign, where, may_lack_them=is_for_testing)
    else:
        harmless |= set(BENIGN_LABELS) & set(names)
        _check_attacks(set(names) - harmless, harmless, where, is_known_format)
    is_attack = np.array([name not in harmless for name in names])[labels.codes]
    if kinds is None or not set(names) - harmless <= set(_UNNAMED):
        kinds = _renamed(labels, ["attack" if name in _UNNAMED else name for name in names])
    else:
        protocols = {str(number): name for name, number in PROTOCOL_NUMBERS.items()}
        kinds = _renamed(kinds, [protocols.get(kind, kind) for kind in kinds.categories])
    kinds = kinds.set_categories(sorted({BENIGN_KIND, "attack", *kinds.categories})).copy()
    kinds[is_attack & (kinds == BENIGN_KIND)] = "attack"
    kinds[~is_attack] = BENIGN_KIND
    return is_attack.astype(np.int8), kinds.remove_unused_categories()


def _as_asked(
    names: Sequence[str], benign: Collection[str], where: str, may_lack_them: bool
) -> set[str]:
    asked = set(map(_spelling, benign))
    unknown = [name for name in names if not (name in asked or names_attack(name))]
    for absent in sorted(asked - set(names)):
        if hint := suggest(absent, [name for name in unknown if not names_benign(name)]):
            raise UserError(f"{where} has no value {absent}{hint}")
    if not asked & set(names) and not may_lack_them:
        raise UserError(
            f"{where} has the values {_listed(names)}: say which is benign with --benign"
        )
    return asked


def _check_attacks(others: set[str], harmless: set[str], where: str, is_known_format: bool) -> None:
    """Ask about each label that is not known to be an attack."""
    unknown = {name for name in others if not (name in _UNNAMED or names_attack(name))}
    if harmless:  # then numbers are the codes of attacks
        unknown = {name for name in unknown if not name.isdigit()}
    # Of two classes, one is the attack. The public datasets, though, also come in files of one.
    if not unknown or (len(others) == len(harmless) == 1 and not is_known_format):
        return
    if not harmless:
        raise UserError(
            f"{where} has the values {_listed(others)}: say which is benign with --benign"
        )
    answer = shlex.quote(",".join(sorted(harmless)))
    raise UserError(
        f"{where} has labels that may or may not be attacks: {_listed(unknown)}. Name the benign "
        f"ones with --benign. If all are attacks, give --benign {answer}"
    )


def _listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(sorted(names)[:_MOST_LISTED]) + more
