"""Fit one module, and search for its settings."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from sdn_guard.detectors.modular_model import DEGREE, POLY_OFFSET, Kernel, Module
from sdn_guard.detectors.projection import Points, Projection

SCALINGS = ("range", "ceiling", "common")
MATRICES = ("covariance", "correlation", "cross-product")
KERNELS: tuple[Kernel, ...] = get_args(Kernel)
# The paper's order: gamma coarsely, then C, then the reduction, then both more finely.
_MOVES: list[tuple[str, Sequence[Any]]] = [
    ("log2_gamma", (-4, -2, 2)),
    ("log2_c", (-3, 3)),
    ("kernel", KERNELS),
    ("matrix", MATRICES),
    ("scaling", SCALINGS),
    ("eigenvalue", (1e-3, 1e-2)),
    ("coefficient", (0.2, 0.4)),
    ("attacks_only", (True,)),
    *((name, (-step, step)) for step in (1, 1 / 4, 1 / 16) for name in ("log2_gamma", "log2_c")),
]
_ITERATIONS_PER_ROW = 20  # a setting that needs more is a bad one


@dataclass(frozen=True)
class Design:
    scaling: str = "range"
    matrix: str | None = "covariance"  # None: no PCA
    eigenvalue: float = 1e-4  # the least that is kept, as a share of their sum
    coefficient: float = 0.05  # a feature is dropped unless one of its coefficients reaches this
    attacks_only: bool = False
    kernel: Kernel = "rbf"
    log2_c: float = 7
    log2_gamma: float = -1  # relative to one over the points' total variance


@dataclass(frozen=True)
class Examples:
    values: Points
    is_attack: NDArray[np.bool_]
    weights: Points

    def only(self, chosen: NDArray[Any]) -> Examples:
        return Examples(self.values[chosen], self.is_attack[chosen], self.weights[chosen])


def fit_module(design: Design, examples: Examples) -> Module:
    projection = _project(design, examples)
    points = projection.apply(examples.values)
    gamma = 2**design.log2_gamma / max(float(points.var(axis=0).sum()), 1e-12)
    svm = SVC(
        C=2**design.log2_c,
        kernel=design.kernel,
        gamma=gamma,
        degree=DEGREE,
        coef0=POLY_OFFSET * (design.kernel == "poly"),
        max_iter=_ITERATIONS_PER_ROW * len(points) + 1000,
    )
    is_linear = design.kernel == "linear"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        # The linear kernel has no gamma, and takes it as a scale like the others.
        svm.fit(points * gamma**0.5 if is_linear else points, examples.is_attack, examples.weights)
    vectors, coefficients = svm.support_vectors_, svm.dual_coef_[0]
    if is_linear:  # the components and the support vectors then fold into one direction
        direction = np.array(projection.weights) @ svm.coef_.T / gamma**0.5
        projection = Projection(
            columns=projection.columns, centre=projection.centre, weights=direction.tolist()
        )
        vectors, coefficients = np.ones((1, 1)), np.ones(1)
    return Module(
        projection=projection,
        kernel=design.kernel,
        gamma=gamma,
        vectors=vectors.tolist(),
        coefficients=coefficients.tolist(),
        intercept=float(svm.intercept_[0]),
        kinds={"attack": 1},
        services=[],
    )


def search(
    start: Design, free: Sequence[str], train: Examples, test: Examples, budget: int
) -> tuple[Design, int]:
    """Vary the `free` settings one at a time. Gives the best design, and the fits that it took.

    The best has the fewest errors on `test`, then the fewest support vectors, then features.
    """
    costs: dict[Design, tuple[int, int, int]] = {}
    best = start
    for name, options in _MOVES:
        is_relative = name.startswith("log2")
        values = [getattr(best, name) + step for step in options] if is_relative else options
        for design in [best, *(replace(best, **{name: value}) for value in values)]:
            if name in free and design not in costs and len(costs) < budget:
                module = fit_module(design, train)
                errors = int(((module.margins(test.values) > 0) != test.is_attack).sum())
                costs[design] = errors, len(module.vectors), len(module.projection.columns)
        best = min(costs, key=costs.__getitem__, default=start)
    return best, len(costs)


def _project(design: Design, examples: Examples) -> Projection:
    values = examples.values
    origin, unit = _scale(design.scaling, values)
    basis = (values[examples.is_attack] if design.attacks_only else values) - origin
    basis /= unit
    varies = np.ptp(values, axis=0) > 0
    axes = np.eye(len(unit))
    if design.matrix:
        if design.matrix != "cross-product":
            basis -= basis.mean(axis=0)
        if design.matrix == "correlation":
            spread = np.where(basis.std(axis=0) > 1e-9, basis.std(axis=0), 1)
            basis, unit = basis / spread, unit * spread
        eigenvalues, axes = np.linalg.eigh((basis * varies).T @ (basis * varies))
        axes = axes[:, eigenvalues >= min(design.eigenvalue * eigenvalues.sum(), eigenvalues.max())]
        strongest = np.abs(axes).max(axis=1)
        varies &= strongest >= min(design.coefficient, strongest.max())
    columns = np.flatnonzero(varies) if varies.any() else np.zeros(1, np.intp)
    weights = (axes if design.matrix else axes[:, columns])[columns] / unit[columns, None]
    centre = values[:, columns].mean(axis=0)
    return Projection(columns=columns.tolist(), centre=centre.tolist(), weights=weights.tolist())


def _scale(scaling: str, values: Points) -> tuple[Points, Points]:
    """The origin and the unit of each column."""
    if scaling == "ceiling":  # the field's capacity, as 256 is for a TTL
        ceiling = np.exp2(np.ceil(np.log2(np.maximum(np.abs(values).max(axis=0), 1))))
        return np.zeros(len(ceiling)), ceiling
    low, high = values.min(axis=0), values.max(axis=0)
    if scaling == "common":
        low, high = np.full_like(low, low.min()), np.full_like(high, high.max())
    return (high + low) / 2, np.where(high > low, (high - low) / 2, 1)
