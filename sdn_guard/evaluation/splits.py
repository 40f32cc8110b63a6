"""Ways to hold rows out."""

from typing import NamedTuple

import numpy as np
from sklearn import model_selection

from sdn_guard.datasets.table import Numbers, Table
from sdn_guard.errors import UserError, suggest

SPLITS = ("grouped", "stratified", "random", "monte-carlo")
TEST_SHARE = 0.2
# Balancing groups one by one is slow, and among very many chance does it as well.
_MOST_GROUPS_TO_BALANCE = 2000


class Fold(NamedTuple):
    train: Numbers
    test: Numbers


def make_folds(table: Table, split: str, count: int, seed: int) -> list[Fold]:
    """There are fewer than `count` if there are not as many groups, or rows of a class."""
    if split not in SPLITS:
        raise UserError(f"no split called {split}{suggest(split, SPLITS)}")
    groups, shuffled = None, {"shuffle": True, "random_state": seed}
    count = min(count, int(np.bincount(table.labels).min())) if split != "monte-carlo" else count
    if split == "grouped":
        groups = table.groups
        distinct = len(np.unique(groups))
        count = min(count, distinct)
    if count < 2 and split != "monte-carlo":
        raise UserError(f"{table.name} has too few different rows of each class to hold any out")
    if split == "monte-carlo":
        splitter = model_selection.ShuffleSplit(count, test_size=TEST_SHARE, random_state=seed)
    elif split == "random":
        splitter = model_selection.KFold(count, **shuffled)
    elif split == "stratified":
        splitter = model_selection.StratifiedKFold(count, **shuffled)
    elif distinct <= _MOST_GROUPS_TO_BALANCE:
        splitter = model_selection.StratifiedGroupKFold(count, **shuffled)
    else:
        splitter = model_selection.GroupKFold(count, **shuffled)
    folds = (Fold(*fold) for fold in splitter.split(table.labels, table.labels, groups))
    return [fold for fold in folds if len(fold.test)]
