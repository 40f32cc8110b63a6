"""A tree's splits as questions that a person can answer."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sdn_guard.datasets.units import unit_of
from sdn_guard.detectors.tree_model import Split, TreeModel
from sdn_guard.evaluation.coding import Coding

_USUAL_DIGITS, _ALL_DIGITS = 4, 17
_LARGE, _HUGE = 100, 1e15


class Questions:
    def __init__(self, model: TreeModel) -> None:
        self._model, self._coding = model, Coding.of_model(model)
        self._thresholds: dict[int, list[float]] = defaultdict(list)  # by feature, in order
        splits = (node for node in model.tree if isinstance(node, Split))
        for split in sorted(splits, key=lambda split: split.threshold):
            self._thresholds[split.feature].append(split.threshold)

    def ask(self, split: Split, value: float = math.nan) -> str:
        """What is true of the rows that go right. The threshold will not read as `value` does."""
        name = self._model.features[split.feature]
        if _asks_if_missing(split):
            return f"{name} is missing"
        if name in self._coding.from_text:
            return name.replace("=", " is ", 1)
        thresholds = self._thresholds[split.feature]
        below = bisect_left(thresholds, split.threshold)
        above = bisect_right(thresholds, split.threshold)
        neighbours = [*thresholds[max(below - 1, 0) : below], *thresholds[above : above + 1], value]
        amount = self._amount(name, split.threshold, neighbours)
        codes = self._coding.names.get(name, {})
        if meant := [word for number, word in codes.items() if number > split.threshold]:
            return f"{name} is {' or '.join(meant)} (> {amount})"
        return f"{name} > {amount}"

    def answer_if_missing(self, split: Split) -> str | None:
        """None if the question says so itself, or no value can be missing."""
        if _asks_if_missing(split) or self._model.features[split.feature] in self._coding.from_text:
            return None
        return "no" if split.missing_left else "yes"

    def reading(self, split: Split, value: float) -> str:
        """A row's value of the feature that is asked about."""
        name = self._model.features[split.feature]
        if math.isnan(value):
            return "missing"
        if name in self._coding.from_text:
            return name.partition("=")[2] if value else "something else"
        word = self._coding.names.get(name, {}).get(int(value)) if value.is_integer() else None
        return word or self._amount(name, value, [split.threshold])

    def _amount(self, feature: str, value: float, others: Sequence[float]) -> str:
        unit = unit_of(feature, self._model.feature_set)
        return f"{distinct_number(value, others)} {unit}".strip()


def _asks_if_missing(split: Split) -> bool:
    return split.threshold > float(np.finfo(np.float32).max)


def distinct_number(value: float, others: Sequence[float]) -> str:
    """The value in few digits, but enough to tell it from the others, and 1.0003 from 1."""
    whole = [round(value)] if 0.5 < abs(value) < _LARGE else []
    rivals = [other for other in (*others, *whole) if other != value]
    for extra in range(_ALL_DIGITS):
        text = _rounded(value, extra)
        if all(_rounded(rival, extra) != text for rival in rivals):
            break
    return text


def _rounded(value: float, extra_digits: int) -> str:
    if _LARGE <= abs(value) < _HUGE:
        return f"{value:,.{1 + extra_digits}f}".rstrip("0").removesuffix(".")
    return f"{value:.{_USUAL_DIGITS + extra_digits}g}"
