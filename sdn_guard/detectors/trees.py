"""The three trees of the paper: CART, modified CART and the greedy decision tree."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_class_weight

from sdn_guard.detectors.estimator import Detector, Indices, inner_folds
from sdn_guard.detectors.model import Rows, benign_index
from sdn_guard.detectors.tree_model import TreeModel, export_nodes
from sdn_guard.detectors.trials import Trial, Trials

log = logging.getLogger(__name__)


@dataclass(kw_only=True, eq=False, repr=False)
class CartClassifier(Detector):
    """One CART tree over all the features.

    Parameters
    ----------
    max_depth, max_leaf_nodes, min_samples_leaf, min_weight_fraction_leaf, min_impurity_decrease,
    class_weight, random_state
        As in `sklearn.tree.DecisionTreeClassifier`.

    Attributes
    ----------
    selected_features_ : ndarray of int
        Column indices, in the order chosen.
    history_ : list of dict
        For each step of the search: its `feature`, that tree's `error` and `score`, and whether
        it was `kept`. CART has no search.
    estimator_ : DecisionTreeClassifier
        The final tree, over the selected columns.
    """

    NAME: ClassVar[str] = "cart"

    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    class_weight: Any = None
    random_state: Any = None

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> CartClassifier:
        """Select features and fit the tree. `groups` names each row's run or flow."""
        rows, codes, seed = self._begin(X, y, groups)
        weights = compute_class_weight(
            self.class_weight, classes=self.classes_, y=self.classes_[codes]
        )
        tree = DecisionTreeClassifier(
            max_depth=self.max_depth,
            max_leaf_nodes=self.max_leaf_nodes,
            min_samples_leaf=self.min_samples_leaf,
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            min_impurity_decrease=self.min_impurity_decrease,
            random_state=seed,
        )
        self.history_ = self._search(tree, rows, codes, groups, weights)
        kept = [step["feature"] for step in self.history_ if step["kept"]]
        self.selected_features_ = np.array(kept or range(rows.shape[1]))
        self.estimator_ = tree.fit(rows[:, self.selected_features_], codes, weights[codes])
        self.feature_importances_ = np.zeros(self.n_features_in_)
        self.feature_importances_[self.selected_features_] = tree.feature_importances_
        names = self._names()
        search = [{**step, "feature": names[step["feature"]]} for step in self.history_]
        fields = self._model_fields(self.NAME, search=search)
        self.model_ = TreeModel(**fields, tree=export_nodes(tree.tree_))
        return self

    def _search(
        self,
        tree: DecisionTreeClassifier,
        rows: Rows,
        codes: Indices,
        groups: ArrayLike | None,
        class_weights: NDArray[np.float64],
    ) -> list[dict[str, Any]]:
        return []


@dataclass(kw_only=True, eq=False, repr=False)
class GreedyDecisionTreeClassifier(CartClassifier):
    """A tree that adds one feature at a time, for as long as that helps.

    Each step tries every unused feature beside the chosen ones, and takes the one whose tree
    makes the fewest errors. The search ends when the mean of accuracy, precision, F1 and
    one minus the false alarm rate stops rising; the feature that failed is left out.
    Candidates are scored by cross-validation within the training rows.

    Parameters, beyond those of CartClassifier
    ------------------------------------------
    max_features : int or None
        The most features to select.
    keep_ties : bool
        Go on through features that leave the score unchanged, as the published algorithm does.
    tol : float
        The gain in score that a feature must exceed, unless ties are kept. Below zero, the
        search goes on through small dips.
    cv : int
        Inner folds. With `groups`, no group is on both sides of a fold.
    n_jobs : int or None
        Threads for a step's candidates; above one, a lone candidate gets one for each fold.
        The result does not depend on it.
    """

    NAME: ClassVar[str] = "gdt"
    PAPER: ClassVar[dict[str, Any]] = {"keep_ties": True}

    max_features: int | None = None
    keep_ties: bool = False
    tol: float = 0.0
    cv: int = 3
    n_jobs: int | None = -1

    def _search(
        self,
        tree: DecisionTreeClassifier,
        rows: Rows,
        codes: Indices,
        groups: ArrayLike | None,
        class_weights: NDArray[np.float64],
    ) -> list[dict[str, Any]]:
        self._require(max_features=1, cv=2)
        folds = inner_folds(codes, groups, self.cv, tree.random_state)
        if len(class_weights) == 2 and benign_index(self.classes_):  # trials take 1 for the attack
            codes, class_weights = 1 - codes, class_weights[::-1]
        trials = Trials(tree, rows, codes, folds, class_weights, self.n_jobs)
        history, last = [], -np.inf
        for trial in self._candidates(trials, list(range(rows.shape[1]))):
            merit = self._merit(trial)
            kept = bool(merit >= last if self.keep_ties else merit > last + self.tol)
            history.append(
                {"feature": trial.feature, "error": trial.error, "score": trial.score, "kept": kept}
            )
            log.info(
                "step %d: %s, error %.3f%%",
                len(history),
                self._names()[trial.feature],
                100 * trial.error,
            )
            if not kept or len(history) == self.max_features:
                break
            trials.select(trial.feature)
            last = merit
        return history

    def _candidates(self, trials: Trials, features: list[int]) -> Iterator[Trial]:
        while unused := [feature for feature in features if feature not in trials.selected]:
            yield trials.best(unused)

    def _merit(self, trial: Trial) -> float:
        return trial.score


@dataclass(kw_only=True, eq=False, repr=False)
class ModifiedCartClassifier(GreedyDecisionTreeClassifier):
    """A tree on the features that do best alone, taken in that order until the error rises.

    It has the parameters of GreedyDecisionTreeClassifier, and keeps ties by default.
    """

    NAME: ClassVar[str] = "modified-cart"

    keep_ties: bool = True

    def _candidates(self, trials: Trials, features: list[int]) -> Iterator[Trial]:
        best, *others = sorted(trials.each(features), key=lambda trial: trial.errors)
        yield best
        for alone in others:
            yield trials.best([alone.feature])

    def _merit(self, trial: Trial) -> float:
        return -trial.error
