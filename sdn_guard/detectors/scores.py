"""Scores, with attack as the positive class. One that is undefined is None."""

from collections.abc import Sequence
from statistics import fmean, variance
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Scores = dict[str, float | None]


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


class Confusion(NamedTuple):
    true_negatives: int
    false_positives: int
    false_negatives: int
    true_positives: int

    @classmethod
    def of(cls, is_attack: NDArray[Any], is_flagged: NDArray[Any]) -> Confusion:
        return cls(*np.bincount(2 * is_attack.astype(np.intp) + is_flagged, minlength=4).tolist())

    @classmethod
    def of_class(cls, matrix: NDArray[Any], code: int) -> Confusion:
        """One class against the rest, from a matrix with a row for each true class."""
        hits = int(matrix[code, code])
        false_alarms, misses = int(matrix[:, code].sum()) - hits, int(matrix[code].sum()) - hits
        return cls(int(matrix.sum()) - false_alarms - misses - hits, false_alarms, misses, hits)

    def scores(self) -> Scores:
        tn, fp, fn, tp = self
        recall, specificity = _ratio(tp, tp + fn), _ratio(tn, tn + fp)
        has_both = recall is not None and specificity is not None
        return {
            "accuracy": _ratio(tp + tn, sum(self)),
            "balanced_accuracy": ((recall or 0) + (specificity or 0)) / 2 if has_both else None,
            "recall": recall,
            "precision": _ratio(tp, tp + fp),
            "specificity": specificity,
            "f1": _ratio(2 * tp, 2 * tp + fp + fn),
            "false_positive_rate": _ratio(fp, fp + tn),
            "far": _ratio(fp, tp + fp),  # the paper's false alarm rate
        }


def spread(values: Sequence[float | None]) -> dict[str, float] | None:
    """Over the folds where the value is defined. Deviation and variance are the sample's."""
    if not (known := [value for value in values if value is not None]):
        return None
    sample_variance = variance(known) if len(known) > 1 else 0.0
    return {
        "mean": fmean(known),
        "std": sample_variance**0.5,
        "variance": sample_variance,
        "min": min(known),
        "max": max(known),
    }
