"""A fitted decision tree as plain data."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ConfigDict, Discriminator, NonNegativeInt, Tag, model_validator

from sdn_guard.core.classifier import Condition
from sdn_guard.detectors.model import Model, Part, Rows, Shares
from sdn_guard.output.text import counted

# Fewer rows than this are quicker walked one by one than split as arrays.
_FEW_ROWS = 24
_ROWS_IN_CACHE = 1 << 17
_MASK_SPEED = 8  # a mask handles this many rows in the time that a list takes for one


class Split(Part):
    """Rows whose feature is at most the threshold go left."""

    model_config = ConfigDict(strict=True)

    feature: NonNegativeInt
    threshold: float
    missing_left: bool
    left: NonNegativeInt
    right: NonNegativeInt


class Leaf(Part):
    model_config = ConfigDict(strict=True)

    probabilities: list[float]
    rows: NonNegativeInt


def _kind_of(node: Any) -> str:
    is_leaf = isinstance(node, Leaf) or (isinstance(node, dict) and "probabilities" in node)
    return "leaf" if is_leaf else "split"


Node = Annotated[
    Annotated[Split, Tag("split")] | Annotated[Leaf, Tag("leaf")], Discriminator(_kind_of)
]


class _Step(NamedTuple):
    feature: int
    limit: float  # the greatest float32 that goes left
    missing_left: bool
    left: int
    right: int


class TreeModel(Model):
    tree: list[Node]

    @model_validator(mode="after")
    def _check_tree(self) -> TreeModel:
        _check_nodes(self.tree, len(self.features), len(self.classes))
        return self

    @property
    def leaf_count(self) -> int:
        return sum(isinstance(node, Leaf) for node in self.tree)

    @property
    def size(self) -> str:
        return counted(self.leaf_count, "leaf", "leaves")

    def predict(self, matrix: ArrayLike) -> NDArray[Any]:
        labels: NDArray[Any] = self._labels.take(
            self._reach(self._rows(matrix), self._leaf_classes)
        )
        return labels

    def path(self, row: ArrayLike) -> list[int]:
        """The nodes that one row passes, from the root to its leaf."""
        nodes: list[int] = self._leaves(self._rows(np.asarray(row)[None])).tolist()
        while nodes[-1]:
            nodes.append(self._parents[nodes[-1]])
        return nodes[::-1]

    def conditions(self, row: ArrayLike) -> list[Condition]:
        """Only the tightest bound on each side of a feature is kept."""
        values, path = np.asarray(row, np.float32).tolist(), self.path(row)
        met: dict[tuple[int, bool], Condition] = {}
        for index, child in itertools.pairwise(path):
            if isinstance(node := self.tree[index], Split):
                name, left = self.features[node.feature], child == node.left
                met[node.feature, left] = Condition(
                    name, values[node.feature], left, node.threshold
                )
        # In a monotone tree, only what a row exceeds speaks against it.
        exceeded = [each for each in met.values() if not each.at_most]
        is_attack = self.detector == "monotone" and self.attack_scores([values])[0] > 0.5
        return exceeded if is_attack else list(met.values())

    def _probabilities(self, rows: Rows) -> Shares:
        return self._leaf_shares.take(self._leaves(rows), axis=0)

    @cached_property
    def _leaf_shares(self) -> Shares:
        unused = [0.0] * len(self.classes)
        return np.array([n.probabilities if isinstance(n, Leaf) else unused for n in self.tree])

    @cached_property
    def _leaf_classes(self) -> list[int]:
        classes: list[int] = self._leaf_shares.argmax(axis=1).tolist()
        return classes

    @cached_property
    def _steps(self) -> list[_Step | None]:
        return [
            _Step(n.feature, _float32_below(n.threshold), n.missing_left, n.left, n.right)
            if isinstance(n, Split)
            else None
            for n in self.tree
        ]

    @cached_property
    def _parents(self) -> dict[int, int]:
        return {child: at for at, step in enumerate(self._steps) if step for child in step[3:]}

    def _leaves(self, rows: Rows) -> NDArray[np.intp]:
        return self._reach(rows, range(len(self.tree)))

    def _reach(self, rows: Rows, answers: Sequence[int]) -> NDArray[np.intp]:
        """For each row, the answer that belongs to its leaf."""
        if len(rows) < _FEW_ROWS:
            return np.array(_walk(self._steps, answers, 0, rows), np.intp)
        reached = np.zeros(len(rows), np.intp)
        for start in range(0, len(rows), _ROWS_IN_CACHE):
            part = slice(start, start + _ROWS_IN_CACHE)
            _divide(self._steps, answers, rows[part], reached[part])
        return reached


def _walk(
    steps: Sequence[_Step | None], answers: Sequence[int], start: int, rows: Rows
) -> list[int]:
    reached = []
    for row in rows.tolist():
        index = start
        while step := steps[index]:
            feature, limit, missing_left, left, right = step
            value = row[feature]
            index = left if value <= limit or (missing_left and value != value) else right
        reached.append(answers[index])
    return reached


def _divide(
    steps: Sequence[_Step | None], answers: Sequence[int], rows: Rows, reached: NDArray[np.intp]
) -> None:
    """A node's rows are a mask while they are many, and from then on a list."""
    columns = list(rows.T)
    pending: list[tuple[int, NDArray[Any]]] = [(0, np.ones(len(rows), np.bool_))]
    while pending:
        index, at = pending.pop()
        if not (step := steps[index]):
            reached[at] = answers[index]
            continue
        is_mask = at.itemsize == 1
        if is_mask and np.count_nonzero(at) * _MASK_SPEED < len(at):
            at, is_mask = at.nonzero()[0], False
        if len(at) < _FEW_ROWS // 2:
            reached[at] = _walk(steps, answers, index, rows[at])
            continue
        if is_mask:
            columns[step.feature] = np.ascontiguousarray(columns[step.feature])
        values = columns[step.feature] if is_mask else columns[step.feature][at]
        left = ~(values > step.limit) if step.missing_left else values <= step.limit
        for child, side in ((step.left, left), (step.right, ~left)):
            if steps[child] or answers[child]:  # the zeros are there already
                pending.append((child, at & side if is_mask else at[side]))


def _float32_below(threshold: float) -> float:
    # scikit-learn rounds inputs to float32, then compares them with float64 thresholds.
    most = float(np.finfo(np.float32).max)
    nearest = np.float32(min(max(threshold, -most), most))
    return float(
        np.nextafter(nearest, -np.float32("inf")) if float(nearest) > threshold else nearest
    )


def export_nodes(fitted_tree: Any) -> list[Node]:
    """The nodes of a scikit-learn `tree_`, root first and parents before children."""
    # A split of missing from present values has an infinite threshold, which JSON lacks.
    thresholds = np.minimum(fitted_tree.threshold, np.finfo(np.float64).max)
    return [
        Leaf(
            probabilities=fitted_tree.value[node, 0].tolist(),
            rows=int(fitted_tree.n_node_samples[node]),
        )
        if fitted_tree.children_left[node] < 0
        else Split(
            feature=int(fitted_tree.feature[node]),
            threshold=float(thresholds[node]),
            missing_left=bool(fitted_tree.missing_go_to_left[node]),
            left=int(fitted_tree.children_left[node]),
            right=int(fitted_tree.children_right[node]),
        )
        for node in range(fitted_tree.node_count)
    ]


def _check_nodes(nodes: Sequence[Node], features: int, classes: int) -> None:
    """Raise ValueError unless the nodes form one tree over these features and classes."""
    children = []
    for index, node in enumerate(nodes):
        if isinstance(node, Leaf):
            shares = node.probabilities
            if len(shares) != classes or min(shares) < 0 or abs(sum(shares) - 1) > 1e-6:
                raise ValueError(f"node {index} does not give each class a probability")
        elif node.feature >= features:
            raise ValueError(f"node {index} tests a feature that the model does not name")
        elif min(node.left, node.right) <= index:
            raise ValueError(f"node {index} points back up the tree")
        else:
            children += [node.left, node.right]
    if sorted([0, *children]) != list(range(len(nodes))):
        raise ValueError("its nodes do not form one tree")
