"""The steps before a mixture or an SVM, as they are saved with a model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, model_validator

from sdn_guard.core.classifier import Condition
from sdn_guard.detectors.model import Part, Rows, check_shape

Points = NDArray[np.floating[Any]]
_INFLUENCES = 3


class Preparation(Part):
    """For each of a model's features: fill in a missing value, clip, and perhaps take a logarithm.

    Past anything seen in training, a value counts as the most extreme that was seen.
    """

    fill: list[float]
    low: list[float]
    high: list[float]
    log: bool

    @classmethod
    def of(cls, rows: Rows, log: bool) -> Preparation:
        columns = (column[~np.isnan(column)] for column in rows.T)
        ranges = [np.quantile(each, (0.5, 0, 1)) if len(each) else np.zeros(3) for each in columns]
        fill, low, high = np.transpose(ranges).tolist()
        return cls(fill=fill, low=low, high=high, log=log)

    def only(self, columns: Sequence[int]) -> Preparation:
        fill, low, high = (each[list(columns)].tolist() for each in self._arrays)
        return Preparation(fill=fill, low=low, high=high, log=self.log)

    def check_width(self, features: int) -> None:
        for name in ("fill", "low", "high"):
            check_shape(name, getattr(self, name), features)

    @cached_property
    def _arrays(self) -> list[Rows]:
        with np.errstate(over="ignore"):
            return [np.array(each, np.float32) for each in (self.fill, self.low, self.high)]

    def apply(self, rows: Rows) -> Points:
        fill, low, high = self._arrays
        values = np.minimum(np.maximum(rows, low), high)
        np.copyto(values, fill, where=np.isnan(values))
        # Counters span many orders of magnitude, and some are signed.
        prepared: Points = np.copysign(np.log1p(np.abs(values)), values) if self.log else values
        return prepared.astype(np.float64)


class Projection(Part):
    """Scaling and PCA in one step: (values[columns] - centre) @ weights."""

    columns: list[NonNegativeInt] = Field(min_length=1)
    centre: list[float]
    weights: list[list[float]] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Projection:
        check_shape("centre", self.centre, len(self.columns))
        check_shape("weights", self.weights, len(self.columns), max(self.dimensions, 1))
        return self

    @property
    def dimensions(self) -> int:
        return len(self.weights[0])

    @cached_property
    def _arrays(self) -> tuple[Points, Points]:
        # Zeros for the columns that are not read cost less than picking out the others.
        weights = np.zeros((max(self.columns) + 1, self.dimensions))
        weights[self.columns] = self.weights
        return weights, np.array(self.centre) @ np.array(self.weights)

    def check_within(self, features: int) -> None:
        if max(self.columns) >= features:
            raise ValueError("a projection reads a feature that the model does not name")

    def apply(self, values: Points) -> Points:
        weights, origin = self._arrays
        points: Points = values[:, : len(weights)] @ weights.astype(values.dtype, copy=False)
        points -= origin
        return points

    def influences(
        self, preparation: Preparation, names: Sequence[str], row: Rows, slope: Points
    ) -> list[Condition]:
        """The features that carry a row furthest along `slope`, each beside its median."""
        medians = np.array(preparation.fill, np.float32)
        value, usual = preparation.apply(np.stack([row, medians]))[:, self.columns]
        pushes = (value - usual) * (np.array(self.weights) @ slope)
        strongest = [self.columns[at] for at in np.argsort(-pushes)[:_INFLUENCES] if pushes[at] > 0]
        return [
            Condition(names[c], float(row[c]), bool(row[c] <= medians[c]), float(medians[c]))
            for c in strongest
        ]
