"""Fitted modules of PCA and SVM, as plain data."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, PositiveFloat, model_validator

from sdn_guard.core.classifier import Condition
from sdn_guard.detectors.categories import category_of, known_categories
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
from sdn_guard.errors import UserError, suggest
from sdn_guard.output.text import counted

Kernel = Literal["rbf", "linear", "poly", "sigmoid"]
_MANY_VECTORS = 40  # from here on, single precision is worth its rounding
DEGREE, POLY_OFFSET = 3, 1.0
_ROWS_AT_A_TIME = 1024
_STEEPNESS = 3.0  # a row on an SVM's margin signals 0.95
_STEP = 0.05


class Module(Part):
    """Tells one cluster of attacks from benign traffic."""

    projection: Projection
    kernel: Kernel
    gamma: PositiveFloat
    vectors: list[list[float]] = Field(min_length=1)
    coefficients: list[float]
    intercept: float
    kinds: dict[str, PositiveFloat] = Field(min_length=1)  # its row of the module-by-attack matrix
    services: list[str]  # that its attacks were aimed at; none if unknown

    @model_validator(mode="after")
    def _check(self) -> Module:
        check_shape("vectors", self.vectors, len(self.coefficients), self.projection.dimensions)
        return self

    @cached_property
    def _arrays(self) -> tuple[Points, Points]:
        """One product with (point, its squared length, 1) gives what each kernel works on."""
        vectors = np.array(self.vectors).T
        lengths, ones = (vectors**2).sum(axis=0), np.ones(len(self.vectors))
        if self.kernel == "rbf":
            factors = self.gamma * np.vstack([2 * vectors, -ones, -lengths])
        else:
            offset = POLY_OFFSET * (self.kernel == "poly")
            factors = np.vstack([self.gamma * vectors, 0 * ones, offset * ones])
        precision = np.float32 if len(ones) >= _MANY_VECTORS else np.float64
        return factors.astype(precision), np.array(self.coefficients, precision)

    def margins(self, values: Points) -> Points:
        """Above zero for an attack. `values` are prepared."""
        parts = range(0, max(len(values), 1), _ROWS_AT_A_TIME)
        values = values.astype(self._arrays[0].dtype, copy=False)
        points = (self.projection.apply(values[at : at + _ROWS_AT_A_TIME]) for at in parts)
        return np.concatenate([self._margins_at(each) for each in points])

    def influences(self, preparation: Preparation, names: list[str], row: Rows) -> list[Condition]:
        halfway = self.projection.apply(preparation.apply(row[None])) / 2
        steps = _STEP / self.gamma**0.5 * np.eye(halfway.shape[1])
        slope = self._margins_at(halfway + steps) - self._margins_at(halfway)
        return self.projection.influences(preparation, names, row, slope)

    def _margins_at(self, points: Points) -> Points:
        factors, coefficients = self._arrays
        extended = np.ones((len(points), len(factors)), factors.dtype)
        extended[:, :-2], extended[:, -2] = points, np.einsum("ij,ij->i", points, points)
        likeness = extended @ factors
        if self.kernel == "rbf":
            np.exp(likeness.clip(-50, 0, out=likeness), out=likeness)  # no slow subnormals
        elif self.kernel == "poly":
            likeness *= likeness * likeness
        elif self.kernel == "sigmoid":
            np.tanh(likeness, out=likeness)
        margins: Points = (likeness @ coefficients).astype(np.float64) + self.intercept
        return margins


class ModularModel(Model):
    preparation: Preparation
    modules: list[Module] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> ModularModel:
        if len(self.classes) != 2:
            raise ValueError("a modular model has two classes")
        self.preparation.check_width(len(self.features))
        for module in self.modules:
            module.projection.check_within(len(self.features))
        return self

    @property
    def size(self) -> str:
        vectors = sum(len(module.vectors) for module in self.modules)
        return f"{counted(len(self.modules), 'module')}, {counted(vectors, 'support vector')}"

    @property
    def kinds(self) -> list[str]:
        return sorted({kind for module in self.modules for kind in module.kinds})

    @cached_property
    def attack_matrix(self) -> Shares:
        """Each kind's share of each module's training attacks: a row a module, by `kinds`."""
        kinds = self.kinds
        return np.array([[module.kinds.get(kind, 0) for kind in kinds] for module in self.modules])

    def kind_shares(self, matrix: ArrayLike) -> Shares:
        return as_shares(self._signals(self._rows(matrix)) @ self.attack_matrix)

    def verdicts(self, matrix: ArrayLike) -> dict[str, NDArray[Any]]:
        signals = self._signals(self._rows(matrix))
        loudest = signals.max(axis=1)
        likeliest = np.array(self.kinds)[(signals @ self.attack_matrix).argmax(axis=1)]
        verdicts = self._verdicts(self._by_class(loudest), loudest)
        return {**verdicts, "kind": np.where(loudest > 0.5, likeliest, "")}

    def conditions(self, row: ArrayLike) -> list[Condition]:
        rows = self._rows(np.asarray(row)[None])
        signals = self._signals(rows)[0]
        loudest = int(signals.argmax())
        signal = float(signals[loudest])
        return [
            Condition(f"module {loudest + 1}'s signal", signal, signal <= 0.5, 0.5),
            *self.modules[loudest].influences(self.preparation, self.features, rows[0])
            * (signal > 0.5),
        ]

    def adapted(self, services: Collection[str] = (), categories: Collection[str] = ()) -> Model:
        wanted, protected = known_categories(categories), {name.lower() for name in services}
        known = {service for module in self.modules for service in module.services}
        for name in sorted(protected - known) if known else ():
            raise UserError(
                f"the model knows no attack on the service {name}{suggest(name, known)}"
            )
        needed = [
            module
            for module in self.modules
            if not wanted or wanted & set(map(category_of, module.kinds))
            if not (protected and module.services) or protected & set(module.services)
        ]
        if not needed:
            raise UserError("the model has no module for those services and categories")
        columns, modules = narrowed(needed)
        fields = {name: getattr(self, name) for name in Model.model_fields}
        fields["features"] = [self.features[column] for column in columns]
        return ModularModel(**fields, preparation=self.preparation.only(columns), modules=modules)

    def _signals(self, rows: Rows) -> Shares:
        margins = np.empty((len(rows), len(self.modules)))
        for at in range(0, len(rows), _ROWS_AT_A_TIME):
            values = self.preparation.apply(rows[at : at + _ROWS_AT_A_TIME])
            margins[at : at + _ROWS_AT_A_TIME].T[:] = [
                each.margins(values) for each in self.modules
            ]
        signals: Shares = (1 + np.tanh(_STEEPNESS / 2 * margins)) / 2
        return signals

    def _probabilities(self, rows: Rows) -> Shares:
        return self._by_class(self._signals(rows).max(axis=1))

    def _by_class(self, scores: Shares) -> Shares:
        return np.column_stack([1 - scores, scores][:: -1 if benign_index(self.classes) else 1])


def narrowed(modules: Sequence[Module]) -> tuple[list[int], list[Module]]:
    """The columns that these modules read, and the modules renumbered to read only those."""
    columns = sorted({column for module in modules for column in module.projection.columns})
    renumbered = []
    for module in modules:
        old = module.projection
        mine = [columns.index(column) for column in old.columns]
        projection = Projection(columns=mine, centre=old.centre, weights=old.weights)
        renumbered.append(module.model_copy(update={"projection": projection}))
    return columns, renumbered
