"""The greedy decision tree: CART on features chosen by hill climbing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sklearn
from joblib import Parallel, delayed
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from sdn_guard.detectors.model_file import Model
from sdn_guard.detectors.tree import export_nodes

Indices = NDArray[np.intp]
_INPUT = {"dtype": np.float32, "ensure_all_finite": "allow-nan"}


class GreedyDecisionTreeClassifier(ClassifierMixin, BaseEstimator):
    """A decision tree that adds one feature at a time, for as long as that helps.

    Each step tries every unused feature beside the chosen ones, and takes the one whose tree
    makes the fewest errors. The search ends when the mean of accuracy, precision, F1 and
    one minus the false alarm rate stops rising; the feature that failed is left out.
    Candidates are scored by cross-validation within the training rows.

    Parameters
    ----------
    max_features : int or None
        The most features to select.
    keep_ties : bool
        Go on through features that leave the score unchanged, as the published algorithm does.
    tol : float
        The gain in score that a feature must exceed, unless ties are kept. Below zero, the
        search goes on through small dips.
    cv : int
        Inner folds. With `groups`, no group is on both sides of a fold.
    max_depth, max_leaf_nodes, min_samples_leaf, min_weight_fraction_leaf, min_impurity_decrease,
    class_weight
        As in `sklearn.tree.DecisionTreeClassifier`.
    n_jobs : int or None
        Threads for the candidates of a step.
    random_state : int, RandomState or None
        Seeds the folds and the trees.

    Attributes
    ----------
    selected_features_ : ndarray of int
        Column indices, in the order chosen.
    history_ : list of dict
        For each step: its best `feature`, that tree's `error` and `score`, and if it was `kept`.
    estimator_ : DecisionTreeClassifier
        The final tree, over the selected columns.
    """

    def __init__(
        self,
        *,
        max_features: int | None = None,
        keep_ties: bool = False,
        tol: float = 0.0,
        cv: int = 3,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.max_features = max_features
        self.keep_ties = keep_ties
        self.tol = tol
        self.cv = cv
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None
    ) -> "GreedyDecisionTreeClassifier":
        """Select features and fit the tree. `groups` names each row's run or flow."""
        if self.max_features is not None and self.max_features < 1:
            raise ValueError(f"max_features must be at least 1, not {self.max_features}")
        if self.cv < 2:
            raise ValueError(f"cv must be at least 2, not {self.cv}")
        matrix, labels = validate_data(self, X, y, **_INPUT)
        check_classification_targets(labels)
        check_consistent_length(labels, groups)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        tree = DecisionTreeClassifier(
            max_depth=self.max_depth,
            max_leaf_nodes=self.max_leaf_nodes,
            min_samples_leaf=self.min_samples_leaf,
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            min_impurity_decrease=self.min_impurity_decrease,
            class_weight=self.class_weight,
            random_state=seed,
        )
        self.history_ = self._search(tree, matrix, labels, codes, self._folds(codes, groups, seed))
        self.selected_features_ = np.array([s["feature"] for s in self.history_ if s["kept"]])
        self.estimator_ = tree.fit(matrix[:, self.selected_features_], labels)
        self.feature_importances_ = np.zeros(self.n_features_in_)
        self.feature_importances_[self.selected_features_] = tree.feature_importances_
        return self

    def predict_proba(self, X: ArrayLike) -> Any:
        check_is_fitted(self)
        matrix = validate_data(self, X, reset=False, **_INPUT)
        return self.estimator_.predict_proba(matrix[:, self.selected_features_])

    def predict(self, X: ArrayLike) -> Any:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def to_model(
        self, feature_set: str | None = None, training: Mapping[str, Any] | None = None
    ) -> Model:
        """The fitted tree as a Model. Columns without names are called x0, x1 and so on."""
        check_is_fitted(self)
        names = list(getattr(self, "feature_names_in_", [])) or [
            f"x{column}" for column in range(self.n_features_in_)
        ]
        return Model(
            detector="gdt",
            feature_set=feature_set,
            features=[names[column] for column in self.selected_features_],
            classes=self.classes_.tolist(),
            training={
                **(training or {}),
                "scikit_learn": sklearn.__version__,
                "parameters": {name: repr(value) for name, value in self.get_params().items()},
                "offered_features": names,
                "search": [{**step, "feature": names[step["feature"]]} for step in self.history_],
            },
            tree=export_nodes(self.estimator_.tree_),
        )

    def _folds(
        self, codes: Indices, groups: ArrayLike | None, seed: int
    ) -> list[tuple[Indices, Indices]]:
        if groups is not None and (distinct := len(np.unique(groups))) > 1:
            return list(GroupKFold(min(self.cv, distinct)).split(codes, groups=groups))
        if len(codes) < self.cv:
            return [(np.arange(len(codes)),) * 2]
        splitter = StratifiedKFold if np.bincount(codes).min() >= self.cv else KFold
        return list(splitter(self.cv, shuffle=True, random_state=seed).split(codes, codes))

    def _search(
        self,
        tree: DecisionTreeClassifier,
        matrix: NDArray[np.float32],
        labels: NDArray[Any],
        codes: Indices,
        folds: list[tuple[Indices, Indices]],
    ) -> list[dict[str, Any]]:
        classes = len(self.classes_)

        def confusion(columns: list[int]) -> Indices:
            chosen = matrix[:, columns]
            counts = np.zeros(classes**2, np.intp)
            for train, test in folds:
                guess = clone(tree).fit(chosen[train], labels[train]).predict(chosen[test])
                cells = codes[test] * classes + np.searchsorted(self.classes_, guess)
                counts += np.bincount(cells, minlength=classes**2)
            return counts.reshape(classes, classes)

        history: list[dict[str, Any]] = []
        selected: list[int] = []
        unused = list(range(matrix.shape[1]))
        last_score = -np.inf
        with Parallel(self.n_jobs, prefer="threads") as parallel:
            while unused and len(selected) != self.max_features:
                results = parallel(delayed(confusion)([*selected, column]) for column in unused)
                errors = [1 - result.trace() / result.sum() for result in results]
                best = int(np.argmin(errors))
                score = _stopping_score(results[best])
                kept = score >= last_score if self.keep_ties else score > last_score + self.tol
                history.append(
                    {
                        "feature": unused[best],
                        "error": float(errors[best]),
                        "score": score,
                        "kept": bool(kept),
                    }
                )
                if not kept:
                    break
                selected.append(unused.pop(best))
                last_score = score
        return history


def _stopping_score(confusion: Indices) -> float:
    """The paper's false alarm rate is 1 - precision, so precision counts twice."""
    hits, predicted, actual = confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1)
    positive = slice(1, None) if len(hits) == 2 else slice(None)
    precision = (hits / np.maximum(predicted, 1))[positive].mean()
    f1 = (2 * hits / np.maximum(predicted + actual, 1))[positive].mean()
    return float((hits.sum() / confusion.sum() + 2 * precision + f1) / 4)
