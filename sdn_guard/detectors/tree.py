"""A fitted decision tree as plain data. It predicts with NumPy alone."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Discriminator, NonNegativeInt, Tag


class _Node(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Split(_Node):
    """Rows whose feature is at most the threshold go left."""

    feature: NonNegativeInt
    threshold: float
    missing_left: bool
    left: NonNegativeInt
    right: NonNegativeInt


class Leaf(_Node):
    probabilities: list[float]
    rows: NonNegativeInt


def _kind_of(node: Any) -> str:
    is_leaf = isinstance(node, Leaf) or (isinstance(node, dict) and "probabilities" in node)
    return "leaf" if is_leaf else "split"


Node = Annotated[
    Annotated[Split, Tag("split")] | Annotated[Leaf, Tag("leaf")], Discriminator(_kind_of)
]


class Condition(NamedTuple):
    feature: str
    value: float
    at_most: bool
    threshold: float

    def __str__(self) -> str:
        if np.isnan(self.value):
            return f"{self.feature} is missing"
        sign = "<=" if self.at_most else ">"
        return f"{self.feature} {self.value:.6g} {sign} {self.threshold:.4g}"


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


def check_nodes(nodes: Sequence[Node], features: int, classes: int) -> None:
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


def _goes_left(split: Split, values: NDArray[np.float64]) -> NDArray[np.bool_]:
    return ~(values > split.threshold) if split.missing_left else values <= split.threshold


def _as_fitted(matrix: ArrayLike) -> NDArray[np.float64]:
    # scikit-learn rounds inputs to float32, then compares them with float64 thresholds.
    return np.asarray(matrix, np.float32).astype(np.float64)


def find_leaves(nodes: Sequence[Node], matrix: ArrayLike) -> NDArray[np.intp]:
    """The index of the leaf that each row reaches."""
    columns = _as_fitted(matrix).T
    leaves = np.empty(columns.shape[1], np.intp)
    pending: list[tuple[int, NDArray[np.intp]]] = [(0, np.arange(len(leaves)))]
    while pending:
        index, rows = pending.pop()
        node = nodes[index]
        if isinstance(node, Leaf):
            leaves[rows] = index
        elif len(rows):
            left = _goes_left(node, columns[node.feature][rows])
            pending += [(node.left, rows.compress(left)), (node.right, rows.compress(~left))]
    return leaves


def trace(nodes: Sequence[Node], names: Sequence[str], row: ArrayLike) -> list[Condition]:
    """The conditions that one row meets, keeping only the tightest bound on each side."""
    values = _as_fitted(row)
    met: dict[tuple[int, bool], Condition] = {}
    node = nodes[0]
    while isinstance(node, Split):
        value = values[node.feature]
        left = bool(_goes_left(node, value))
        met[node.feature, left] = Condition(names[node.feature], float(value), left, node.threshold)
        node = nodes[node.left if left else node.right]
    return list(met.values())
