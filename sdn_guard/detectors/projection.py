"""Scaling and PCA, folded into one step that is saved with a model."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, model_validator

from sdn_guard.detectors.model import Condition, Part, Rows, check_shape

Points = NDArray[np.floating[Any]]


def compressed(rows: Points) -> Points:
    """Counters span many orders of magnitude, and some are signed."""
    logs: Points = np.copysign(np.log1p(np.abs(rows)), rows)
    return logs


def prepared(rows: Rows, fill: Points, log: bool) -> Points:
    filled = np.where(np.isnan(rows), fill.astype(rows.dtype), rows)
    return compressed(filled) if log else filled


def medians(rows: Rows) -> Points:
    """What stands in for each column's missing values."""
    columns = (column[~np.isnan(column)] for column in rows.T)
    return np.array([np.median(column) if len(column) else 0.0 for column in columns], float)


class Projection(Part):
    """Fill in missing values, clip, take logarithms if `log`, then (x - centre) @ weights."""

    columns: list[NonNegativeInt] = Field(min_length=1)  # of the model's features
    fill: list[float]
    low: list[float]
    high: list[float]
    log: bool
    centre: list[float]
    weights: list[list[float]] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> "Projection":
        for name in ("fill", "low", "high", "centre"):
            check_shape(name, getattr(self, name), len(self.columns))
        check_shape("weights", self.weights, len(self.columns), max(self.dimensions, 1))
        return self

    @property
    def dimensions(self) -> int:
        return len(self.weights[0])

    @cached_property
    def _arrays(self) -> list[Points]:
        return [np.array(a) for a in (self.fill, self.low, self.high, self.centre, self.weights)]

    def check_within(self, features: int) -> None:
        if max(self.columns) >= features:
            raise ValueError("a projection reads a feature that the model does not name")

    def apply(self, rows: Rows) -> Points:
        points: Points = self._centred(rows) @ self._arrays[-1]
        return points

    def influences(self, row: Rows, slope: Points, names: list[str]) -> list[Condition]:
        """The three features that carry a row furthest along `slope`, beside their medians."""
        pushes = self._centred(row[None])[0] * (self._arrays[-1] @ slope)
        return [
            Condition(names[self.columns[at]], value, not value > self.fill[at], self.fill[at])
            for at in np.argsort(-pushes)[:3].tolist()
            if pushes[at] > 0
            for value in [float(row[self.columns[at]])]
        ]

    def _centred(self, rows: Rows) -> Points:
        fill, low, high, centre, _ = self._arrays
        # Past anything seen in training, a value counts as the most extreme that was seen.
        within = rows[:, self.columns].clip(low.astype(np.float32), high.astype(np.float32))
        centred: Points = prepared(within, fill, self.log) - centre
        return centred


def projection_of(
    rows: Rows, fill: Points, log: bool, columns: Any, centre: Points, weights: Points
) -> Projection:
    """`rows` and `fill` have all the columns; `centre` and `weights` only those named."""
    seen = prepared(rows[:, columns], fill[columns], log=False)
    return Projection(
        columns=np.asarray(columns).tolist(),
        fill=fill[columns].tolist(),
        low=seen.min(axis=0).tolist(),
        high=seen.max(axis=0).tolist(),
        log=log,
        centre=centre.tolist(),
        weights=weights.tolist(),
    )
