"""Fitted Gaussian mixtures as plain data."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, PositiveFloat, model_validator

from sdn_guard.core.classifier import Condition
from sdn_guard.detectors.model import (
    Model,
    Part,
    Rows,
    Shares,
    as_shares,
    benign_index,
    check_shape,
)
from sdn_guard.detectors.projection import Points, Preparation, Projection

_ROWS_AT_A_TIME = 2048


class Mixture(Part):
    prior: PositiveFloat
    weights: list[PositiveFloat] = Field(min_length=1)
    means: list[list[float]]
    whitenings: list[list[list[float]]]  # the Cholesky factor of each component's precision

    @cached_property
    def _arrays(self) -> tuple[Points, Points, Points]:
        whitenings = np.array(self.whitenings)
        volumes = np.log(np.abs(np.einsum("kii->ki", whitenings)) + 1e-300).sum(axis=1)
        heights = np.log(self.weights) + volumes - whitenings.shape[1] / 2 * np.log(2 * np.pi)
        return np.hstack(list(whitenings)), np.einsum("ki,kij->kj", self.means, whitenings), heights

    def log_density(self, points: Points) -> Points:
        whitenings, centres, heights = self._arrays
        offsets = (points @ whitenings).reshape(len(points), *centres.shape) - centres
        each = heights - np.einsum("nkj,nkj->nk", offsets, offsets) / 2
        top = each.max(axis=1, keepdims=True)
        density: Points = top[:, 0] + np.log(np.exp(each - top).sum(axis=1))
        return density


class MixtureModel(Model):
    preparation: Preparation
    projection: Projection
    mixtures: list[Mixture]  # one for each class
    familiar: list[float] = Field(min_length=2)  # the training rows' log densities, as quantiles

    @model_validator(mode="after")
    def _check(self) -> MixtureModel:
        self.preparation.check_width(len(self.features))
        self.projection.check_within(len(self.features))
        if len(self.mixtures) != len(self.classes):
            raise ValueError("it does not give each class a mixture")
        dimensions = self.projection.dimensions
        for mixture in self.mixtures:
            components = len(mixture.weights)
            check_shape("means", mixture.means, components, dimensions)
            check_shape("whitenings", mixture.whitenings, components, dimensions, dimensions)
        return self

    @property
    def size(self) -> str:
        components = sum(len(mixture.weights) for mixture in self.mixtures)
        return f"{components} Gaussians in {self.projection.dimensions} dimensions"

    def novelty(self, matrix: ArrayLike) -> Shares:
        """The share of training rows that are more like some class than this row is like any."""
        return self._novelty(self.log_densities(self._rows(matrix)))

    def verdicts(self, matrix: ArrayLike) -> dict[str, NDArray[Any]]:
        densities = self.log_densities(self._rows(matrix))
        shares = self._posteriors(densities)
        verdicts = self._verdicts(shares, 1 - shares[:, benign_index(self.classes)])
        return {**verdicts, "novelty": self._novelty(densities)}

    def conditions(self, row: ArrayLike) -> list[Condition]:
        rows = self._rows(np.asarray(row)[None])
        score = float(self.attack_scores(rows)[0])
        point = self.project(rows)[0]
        benign = self.mixtures[benign_index(self.classes)]
        away = point - np.average(benign.means, axis=0, weights=benign.weights)
        return [
            Condition("attack probability", score, score <= 0.5, 0.5),
            *self.projection.influences(self.preparation, self.features, rows[0], away)
            * (score > 0.5),
        ]

    def project(self, rows: Rows) -> Points:
        return self.projection.apply(self.preparation.apply(rows))

    def log_densities(self, rows: Rows) -> Points:
        densities = np.empty((len(rows), len(self.mixtures)))
        for start in range(0, len(rows), _ROWS_AT_A_TIME):
            part = slice(start, start + _ROWS_AT_A_TIME)
            points = self.project(rows[part])
            for column, mixture in enumerate(self.mixtures):
                densities[part, column] = mixture.log_density(points)
        return densities

    def _probabilities(self, rows: Rows) -> Shares:
        return self._posteriors(self.log_densities(rows))

    def _posteriors(self, densities: Points) -> Shares:
        joint = densities + np.log([mixture.prior for mixture in self.mixtures])
        shares = as_shares(np.exp(joint - joint.max(axis=1, keepdims=True)))
        # Far from every class the widest one wins, which is no evidence of an attack.
        benign = np.eye(len(self.classes))[benign_index(self.classes)]
        shares[self._novelty(densities) >= 1] = benign
        return shares

    def _novelty(self, densities: Points) -> Shares:
        steps = np.linspace(1, 0, len(self.familiar))
        novelty: Shares = np.interp(densities.max(axis=1), self.familiar, steps)
        return novelty
