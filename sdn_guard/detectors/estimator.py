"""What our scikit-learn estimators share. Each predicts through the Model that it saves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sklearn
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from sdn_guard.detectors.model import Model, Rows

Indices = NDArray[np.intp]
_FEW_GROUPS = 50
_INPUT = {"dtype": np.float32, "ensure_all_finite": "allow-nan"}


class Detector(ClassifierMixin, BaseEstimator):
    """After `fit`, `selected_features_` holds the columns that `model_` reads, in its order."""

    random_state: Any
    model_: Model
    selected_features_: Indices

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def predict_proba(self, X: ArrayLike) -> Any:
        rows = self._selected(X)
        return self.model_.predict_proba(rows)

    def predict(self, X: ArrayLike) -> Any:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def to_model(
        self, feature_set: str | None = None, training: Mapping[str, Any] | None = None
    ) -> Model:
        """The fitted detector, to save. Columns without names are called x0, x1 and so on."""
        check_is_fitted(self)
        history = {**(training or {}), **self.model_.training}
        return self.model_.model_copy(update={"feature_set": feature_set, "training": history})

    def _begin(self, X: ArrayLike, y: ArrayLike, *per_row: Any) -> tuple[Rows, Indices, int]:
        """Check the input. Gives the rows, each one's index in `classes_`, and a seed."""
        rows, labels = validate_data(self, X, y, **_INPUT)
        check_classification_targets(labels)
        check_consistent_length(labels, *per_row)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        return rows, codes, check_random_state(self.random_state).randint(2**31 - 1)

    def _require(self, **minimums: float) -> None:
        for name, least in minimums.items():
            value = getattr(self, name)
            if value is not None and not value >= least:
                raise ValueError(f"{name} must be at least {least}, not {value}")

    def _require_one_of(self, **choices: Sequence[Any]) -> None:
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {', '.join(map(str, allowed))}")

    def _names(self) -> list[str]:
        unnamed = [f"x{column}" for column in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", unnamed))

    def _model_fields(self, detector: str, **history: Any) -> dict[str, Any]:
        names = self._names()
        return {
            "detector": detector,
            "features": [names[column] for column in self.selected_features_],
            "classes": self.classes_.tolist(),
            "training": {
                "scikit_learn": sklearn.__version__,
                "parameters": {name: repr(value) for name, value in self.get_params().items()},
                "offered_features": names,
                **history,
            },
        }

    def _selected(self, X: ArrayLike) -> Rows:
        check_is_fitted(self)
        rows: Rows = validate_data(self, X, reset=False, **_INPUT)[:, self.selected_features_]
        return rows


def inner_folds(codes: Indices, groups: ArrayLike | None, count: int, seed: int) -> Indices:
    """Each row's fold. No group is in two."""
    folds = np.zeros(len(codes), np.intp)
    if groups is not None and (distinct := len(np.unique(groups))) > 1:
        # A few groups are balanced by size. Many are shuffled, in case their order has a pattern.
        shuffled = {"shuffle": True, "random_state": seed} if distinct > _FEW_GROUPS else {}
        splits = GroupKFold(min(count, distinct), **shuffled).split(codes, groups=groups)
    elif len(codes) >= count:
        splitter = StratifiedKFold if np.bincount(codes).min() >= count else KFold
        splits = splitter(count, shuffle=True, random_state=seed).split(codes, codes)
    else:
        return folds
    for fold, (_, held_out) in enumerate(splits):
        folds[held_out] = fold
    return folds


def at_most(count: int, rows: Indices, draw: np.random.Generator) -> Indices:
    return rows if len(rows) <= count else np.sort(draw.choice(rows, count, replace=False))
