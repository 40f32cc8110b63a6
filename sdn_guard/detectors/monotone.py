"""A tree in which more of a feature never makes a row more innocent.

CART may call 20 refused packets a second an attack and 200 benign, if its few runs happened so.
This learner can only say "an attack is any of these, each above its threshold".
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import combinations
from operator import or_
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdn_guard.detectors.estimator import Detector, Indices
from sdn_guard.detectors.model import Rows, benign_index
from sdn_guard.detectors.tree_model import Leaf, Node, Split, TreeModel

_THRESHOLDS = 40  # tried for each feature
_MOST_COMBINATIONS = 1000  # of features, for one length of rule
_ROUNDS = 3
_FEW_ROWS = 20  # may be above a threshold by chance
_DOUBT_OF_A_SECOND_LINE = 3  # its false alarms count so many times more
_COST_OF_THE_FIRST = 0.3  # condition of a rule, beside each of the others
_AS_GOOD = 0.001  # share of the attack rows: thresholds whose gains differ by less are equally good


class Above(NamedTuple):
    feature: int
    threshold: float


Rule = frozenset[Above]  # all of which must hold


@dataclass(kw_only=True, eq=False, repr=False)
class MonotoneTreeClassifier(Detector):
    """A few rules of the form `a > x and b > y`, laid out as the smallest tree that applies them.

    Rules are added one at a time, each the best of all for the rows that the others miss. Then
    each is chosen afresh beside the rest. A missing value is below every threshold.

    Parameters
    ----------
    benign_weight : float
        How many missed attack rows one false alarm is worth.
    max_conditions : int
        The most in one rule.
    condition_cost : float
        The share of the attack rows that each condition must be worth. A rule's first costs less.
    max_leaf_nodes : int
        No rule is added that would make the tree larger.
    random_state
        Has no effect: the search is exhaustive.

    Attributes
    ----------
    rules_ : list of frozenset of (column, threshold)
    """

    NAME: ClassVar[str] = "monotone"

    benign_weight: float = 3.0
    max_conditions: int = 3
    condition_cost: float = 0.01
    max_leaf_nodes: int = 32
    random_state: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.classifier_tags.poor_score = False, True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> MonotoneTreeClassifier:
        self._require(benign_weight=0, max_conditions=1, condition_cost=0, max_leaf_nodes=2)
        rows, codes, _ = self._begin(X, y)
        if len(self.classes_) != 2:
            count = f"{len(self.classes_)} class{'es' * (len(self.classes_) > 1)}"
            raise ValueError(f"Only binary classification is supported, and there is {count}")
        benign = benign_index(self.classes_)
        is_attack = codes != benign
        self.rules_ = self._search(rows, is_attack)
        used = sorted({condition.feature for rule in self.rules_ for condition in rule})
        self.selected_features_ = np.array(used or [0])
        layout = _Layout(rows, is_attack, self.rules_, self.selected_features_, self.benign_weight)
        nodes = layout.nodes(attack_first=bool(benign))
        names = self._names()
        said = [{names[f]: threshold for f, threshold in sorted(rule)} for rule in self.rules_]
        self.model_ = TreeModel(**self._model_fields(self.NAME, rules=said), tree=nodes)
        return self

    def _search(self, rows: Rows, is_attack: NDArray[np.bool_]) -> list[Rule]:
        grid, worth = _Grid(rows), np.where(is_attack, 1.0, -self.benign_weight)
        cost = self.condition_cost * is_attack.sum()

        def best_beside(others: list[Rule]) -> list[Rule]:
            missed = np.flatnonzero(~_meet_any(rows, others))
            found = grid.best_rules(missed, worth[missed], self.max_conditions)
            ranked = sorted(found, key=lambda each: cost * (len(each[1]) - 1) - each[0])
            for gain, rule in ranked:
                if gain <= cost * (len(rule) - 1 + _COST_OF_THE_FIRST):
                    break
                rule = _centred(rule, rows[missed], worth[missed], _AS_GOOD * is_attack.sum())
                if _smallest_tree(frozenset([*others, rule]))[0] <= self.max_leaf_nodes:
                    return [rule]
            return []

        rules: list[Rule] = []
        for _ in range(_ROUNDS):
            while added := best_beside(rules):
                rules += added
            for rule in list(rules):
                rules.remove(rule)
                rules += best_beside(rules)
        return rules + self._second_lines(rows, is_attack, rules)

    def _second_lines(
        self, rows: Rows, is_attack: NDArray[np.bool_], rules: list[Rule]
    ) -> list[Rule]:
        """Rules of one unused feature, which find what others find and add hardly a false alarm.

        Most training floods give themselves away twice over. The next one may not.
        """
        worth = np.where(is_attack, 1.0, -self.benign_weight * _DOUBT_OF_A_SECOND_LINE)
        worth[_meet_any(rows, rules) & ~is_attack] = 0
        used = {condition.feature for rule in rules for condition in rule}
        found: list[Rule] = []
        for feature in sorted(set(range(rows.shape[1])) - used):
            rule = _centred(frozenset([Above(feature, np.inf)]), rows, worth, 0)
            fits = _smallest_tree(frozenset([*rules, *found, rule]))[0] <= self.max_leaf_nodes
            if fits and worth[_meet_all(rows, rule)].sum() > max(
                _AS_GOOD * is_attack.sum(), _FEW_ROWS
            ):
                found.append(rule)
        return found


class _Grid:
    """Each row's place among a few thresholds for each feature."""

    def __init__(self, rows: Rows) -> None:
        self._thresholds = [_thresholds_of(column) for column in rows.T]
        self._places = [
            np.searchsorted(thresholds, np.nan_to_num(column, nan=-np.inf))
            for thresholds, column in zip(self._thresholds, rows.T, strict=True)
        ]

    def best_rules(
        self, at: Indices, worth: NDArray[np.float64], longest: int
    ) -> Iterator[tuple[float, Rule]]:
        """For each set of features, the thresholds that gain most on these rows."""
        useful = [f for f, thresholds in enumerate(self._thresholds) if len(thresholds)]
        places = {feature: self._places[feature][at] for feature in useful}
        for length in range(1, longest + 1):
            sets = list(combinations(useful, length))
            if length > 1 and len(sets) > _MOST_COMBINATIONS:
                return
            for features in sets:
                shape = [len(self._thresholds[feature]) + 1 for feature in features]
                cells = np.ravel_multi_index([places[feature] for feature in features], shape)
                # Summed from the highest threshold down, so that of equal gains the highest wins.
                gains = np.flip(np.bincount(cells, worth, np.prod(shape)).reshape(shape))
                for axis in range(length):
                    gains = gains.cumsum(axis)
                gains = gains[(slice(-1),) * length]
                steps = np.unravel_index(gains.argmax(), gains.shape)
                limits = (self._thresholds[f][-1 - s] for f, s in zip(features, steps, strict=True))
                yield (
                    float(gains.max()),
                    frozenset(map(Above, features, map(float, limits), strict=True)),
                )


def _thresholds_of(column: NDArray[np.float32]) -> NDArray[np.float64]:
    """Midway between neighbouring values, spread over the distinct ones."""
    values = np.unique(column[np.isfinite(column)]).astype(np.float64)
    gaps = (values[:-1] + values[1:]) / 2
    return gaps[np.unique(np.linspace(0, len(gaps) - 1, min(len(gaps), _THRESHOLDS)).astype(int))]


def _centred(rule: Rule, rows: Rows, worth: NDArray[np.float64], tolerance: float) -> Rule:
    """Move each threshold to the middle of those that are as good, to leave a margin either way."""
    for condition in sorted(rule):
        rest = rule - {condition}
        column = np.where(_meet_all(rows, rest), rows[:, condition.feature], np.nan)
        at = np.flatnonzero(np.isfinite(column))
        values, places = np.unique(column[at].astype(np.float64), return_inverse=True)
        if len(values) < 2:
            continue
        gains = np.bincount(places, worth[at])[:0:-1].cumsum()[::-1]  # of the rows above each value
        good = np.flatnonzero(gains >= gains.max() - min(tolerance, abs(gains.max()) / 2))
        low, high = values[good[0]], values[good[-1] + 1]
        middle = np.sqrt(low * high) if low > 0 else (low + high) / 2
        nearest = good[np.abs(values[good] + values[good + 1] - 2 * middle).argmin()]
        threshold = min(max(middle, values[nearest]), np.nextafter(values[nearest + 1], -np.inf))
        rule = rest | {Above(condition.feature, float(threshold))}
    return rule


def _is_above(rows: Rows, condition: Above) -> NDArray[np.bool_]:
    return rows[:, condition.feature] > np.float64(condition.threshold)


def _meet_all(rows: Rows, rule: Rule) -> NDArray[np.bool_]:
    are_met = np.ones(len(rows), np.bool_)
    for condition in rule:
        are_met &= _is_above(rows, condition)
    return are_met


def _meet_any(rows: Rows, rules: Sequence[Rule]) -> NDArray[np.bool_]:
    return reduce(or_, (_meet_all(rows, rule) for rule in rules), np.zeros(len(rows), np.bool_))


def _after(rule: Rule, question: Above, is_above: bool) -> Rule | None:
    """What is left to ask of a rule, once this is known. None if it cannot hold."""
    same = [each for each in rule if each.feature == question.feature]
    if is_above:
        return rule - {each for each in same if each.threshold <= question.threshold}
    return None if any(each.threshold >= question.threshold for each in same) else rule


@lru_cache(maxsize=65536)
def _smallest_tree(rules: frozenset[Rule]) -> tuple[int, Above | None]:
    """Its leaves, and its first question."""
    if not rules or not all(rules):
        return 1, None

    def leaves_after(question: Above) -> int:
        sides = ({_after(rule, question, side) for rule in rules} for side in (False, True))
        return sum(_smallest_tree(frozenset(r for r in s if r is not None))[0] for s in sides)

    # A question that settles the matter is always a best one to ask first.
    settling = sorted(condition for rule in rules if len(rule) == 1 for condition in rule)
    return min((leaves_after(each), each) for each in settling[:1] or frozenset().union(*rules))


class _Layout:
    """Turns rules into nodes. An attack leaf's score is the precision of its rule."""

    def __init__(
        self,
        rows: Rows,
        is_attack: NDArray[np.bool_],
        rules: list[Rule],
        features: Indices,
        benign_weight: float,
    ) -> None:
        self._rows, self._features = rows, features.tolist()
        self._scores = {rule: float(is_attack[_meet_all(rows, rule)].mean()) for rule in rules}
        missed = is_attack[~_meet_any(rows, rules)]
        self._benign_score = missed.sum() / max(missed.sum() + benign_weight * (~missed).sum(), 1)

    def nodes(self, attack_first: bool) -> list[Node]:
        nodes: list[Node] = []

        def grow(left_of: dict[Rule, Rule], rows: Rows) -> int:
            index, (_, question) = len(nodes), _smallest_tree(frozenset(left_of.values()))
            met = (self._scores[rule] for rule, left in left_of.items() if not left)
            score = float(max(met, default=self._benign_score))
            shares = [score, 1 - score] if attack_first else [1 - score, score]
            nodes.append(Leaf(probabilities=shares, rows=len(rows)))
            if question:
                is_above, sides = _is_above(rows, question), []
                for side in (False, True):
                    after = {rule: _after(left, question, side) for rule, left in left_of.items()}
                    possible = {rule: left for rule, left in after.items() if left is not None}
                    sides.append(grow(possible, rows[is_above == side]))
                nodes[index] = Split(
                    feature=self._features.index(question.feature),
                    threshold=question.threshold,
                    missing_left=True,
                    left=sides[0],
                    right=sides[1],
                )
            return index

        grow({rule: rule for rule in self._scores}, self._rows)
        return nodes
