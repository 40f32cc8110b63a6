"""Cross-validate trees on candidate sets of features, without doing any work twice.

Rows that agree on a candidate's columns are one weighted row to its tree. A candidate is given
up as soon as its first folds have more errors than all the folds of a rival.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from itertools import accumulate
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier

from sdn_guard.detectors.estimator import Indices
from sdn_guard.detectors.model import Rows
from sdn_guard.detectors.scores import Confusion

_SPREAD = 0x1E3779B97F4A7C15


class Trial(NamedTuple):
    feature: int
    confusion: Indices  # over the folds that were run

    @property
    def errors(self) -> int:
        return int(self.confusion.sum() - self.confusion.trace())

    @property
    def error(self) -> float:
        return self.errors / int(self.confusion.sum())

    @property
    def score(self) -> float:
        """The mean of accuracy, precision, F1 and one minus the paper's false alarm rate.

        That last is precision again.
        """
        codes = range(len(self.confusion))
        positive = codes[1:] if len(codes) == 2 else codes
        scores = [Confusion.of_class(self.confusion, code).scores() for code in positive]
        precision, f1 = (fmean(each[key] or 0 for each in scores) for key in ("precision", "f1"))
        return (1 - self.error + 2 * precision + f1) / 4


class Trials:
    """Tries features beside those `selected` so far."""

    def __init__(
        self,
        tree: DecisionTreeClassifier,
        rows: Rows,
        codes: Indices,
        folds: Indices,
        class_weights: NDArray[np.float64],
        jobs: int | None,
    ) -> None:
        copy(tree).fit([[0]], [0])  # checks its parameters, once
        self.selected: list[int] = []
        self._tree, self._codes, self._folds = tree, codes, folds
        self._rows = np.asfortranarray(rows)
        self._class_weights, self._jobs = class_weights, jobs
        self._fold_count = int(folds.max()) + 1
        # A leaf's least size is counted in rows, so then each must stay a row of its own.
        self._cells = np.arange(len(rows)) if tree.min_samples_leaf != 1 else codes
        self._fewest_errors = math.inf
        self._last_errors: dict[int, float] = {}

    def select(self, feature: int) -> None:
        self.selected.append(feature)
        self._cells = self._cells_with(feature)

    def each(self, features: Sequence[int]) -> list[Trial]:
        return self._run_all(features, may_give_up=False)

    def best(self, features: Sequence[int]) -> Trial:
        """The one with the fewest errors; among equals, the first column."""
        self._fewest_errors = math.inf
        promising_first = sorted(features, key=lambda each: self._last_errors.get(each, 0))
        trials = self._run_all(promising_first, may_give_up=True)
        self._last_errors = {trial.feature: trial.error for trial in trials}
        return min(trials, key=lambda trial: (trial.errors, trial.feature))

    def _run_all(self, features: Sequence[int], may_give_up: bool) -> list[Trial]:
        if len(features) == 1 and effective_n_jobs(self._jobs) > 1:  # its folds fill the cores
            with ThreadPoolExecutor(self._fold_count) as threads:
                return [self._run(features[0], may_give_up, threads.map)]
        run = Parallel(self._jobs, prefer="threads", batch_size=1)
        return list(run(delayed(Trials._run)(self, each, may_give_up) for each in features))

    def __sizeof__(self) -> int:
        """joblib sends a large argument to a cluster once, and a small one with every task."""
        return self._rows.nbytes

    def _cells_with(self, feature: int) -> Indices:
        """Numbers the sets of rows that have one class and agree on all the columns."""
        # Multiplying by an odd number keeps them distinct, and spreads them over the hash table.
        keys = (self._cells << 32 | self._rows[:, feature].view(np.uint32)) * _SPREAD
        numbers: Indices = pd.factorize(keys, size_hint=min(len(keys), 1 << 17))[0]
        return numbers

    def _run(
        self, feature: int, may_give_up: bool, over: Callable[..., Iterator[Any]] = map
    ) -> Trial:
        cells, folds, classes = (
            self._cells_with(feature),
            self._fold_count,
            len(self._class_weights),
        )
        count = int(cells.max()) + 1
        examples = np.empty(count, np.intp)
        examples[cells] = np.arange(len(cells))
        rows = np.stack([self._rows[:, each][examples] for each in (*self.selected, feature)], 1)
        codes = self._codes[examples]
        sizes = np.bincount(self._folds * count + cells, minlength=folds * count).reshape(folds, -1)
        sizes, totals = sizes.astype(np.int32), sizes.sum(axis=0, dtype=np.int32)
        del cells, examples

        def confuse(held_out: Indices) -> Indices:
            taught = totals - held_out if folds > 1 else totals
            train, test = np.flatnonzero(taught), np.flatnonzero(held_out)
            weights = taught[train] * self._class_weights[codes[train]]
            with config_context(skip_parameter_validation=True):  # it costs more than a small fit
                tree = copy(self._tree).fit(rows[train], codes[train], sample_weight=weights)
            confusion = np.zeros((classes, classes), np.intp)
            np.add.at(confusion, (codes[test], tree.predict(rows[test])), held_out[test])
            return confusion

        for confusion in accumulate(over(confuse, sizes)):
            trial = Trial(feature, confusion)
            if may_give_up and trial.errors > self._fewest_errors:
                return trial
        # An update that another thread or worker misses only makes its bound looser.
        self._fewest_errors = min(self._fewest_errors, trial.errors)
        return trial
