"""The model file: versioned JSON, so that loading one never runs code. See docs/model.md."""

import json
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from sdn_guard.detectors.tree import Condition, Leaf, Node, check_nodes, find_leaves, trace
from sdn_guard.errors import UserError, describe_invalid

FORMAT = "sdn_guard model"
VERSION = 1
MAX_FILE_BYTES = 64 * 2**20
BENIGN, ATTACK = 0, 1


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal["sdn_guard model"] = "sdn_guard model"
    version: Literal[1] = 1
    detector: str
    feature_set: str | None = None
    features: list[str]
    classes: list[bool | int | float | str] = Field(min_length=1)
    training: dict[str, Any]
    tree: list[Node]

    @model_validator(mode="after")
    def _check_tree(self) -> "Model":
        check_nodes(self.tree, len(self.features), len(self.classes))
        return self

    @property
    def leaf_count(self) -> int:
        return sum(isinstance(node, Leaf) for node in self.tree)

    @cached_property
    def _probabilities(self) -> NDArray[np.float64]:
        unused = [0.0] * len(self.classes)
        return np.array([n.probabilities if isinstance(n, Leaf) else unused for n in self.tree])

    def predict_proba(self, matrix: ArrayLike) -> NDArray[np.float64]:
        """Class probabilities for a data frame, or an array whose columns are `features`."""
        if hasattr(matrix, "columns"):
            matrix = cast(Any, matrix)[self.features]
        if np.ndim(matrix) != 2 or np.shape(matrix)[1] != len(self.features):
            raise ValueError(f"expected rows with the columns {self.features}")
        return self._probabilities.take(find_leaves(self.tree, matrix), axis=0)

    def predict(self, matrix: ArrayLike) -> NDArray[Any]:
        labels: NDArray[Any] = np.array(self.classes)[self.predict_proba(matrix).argmax(axis=1)]
        return labels

    def conditions(self, row: ArrayLike) -> list[Condition]:
        return trace(self.tree, self.features, row)

    def save(self, path: Path | str) -> None:
        Path(path).write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")


def load_model(path: Path | str) -> Model:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read model {path}: {error.strerror}") from error
    if len(content) > MAX_FILE_BYTES:
        raise UserError(f"model {path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UserError(f"model {path} is damaged or is not JSON: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise UserError(f"{path} is not an sdn_guard model")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise UserError(
            f"model {path} has format version {version}, and this release reads up to "
            f"{VERSION}: upgrade sdn_guard"
        )
    try:
        return Model.model_validate({"version": None, **document})
    except ValidationError as error:
        raise UserError(f"model {path} is damaged: {describe_invalid(error)}") from error


def load_live_model(path: Path, feature_set: str, features: Collection[str]) -> Model:
    """Load a model, and refuse it unless it fits the features that the controller computes."""
    model = load_model(path)
    if unknown := [name for name in model.features if name not in features]:
        raise UserError(
            f"model {path} needs features that the controller does not compute: "
            + ", ".join(unknown)
        )
    if model.feature_set != feature_set:
        raise UserError(
            f"model {path} was not trained on the controller's feature set {feature_set}, so "
            f"these may mean something else to it: {', '.join(model.features)}"
        )
    if model.classes != [BENIGN, ATTACK]:
        raise UserError(
            f"model {path} has the classes {model.classes}, and the controller needs "
            "0 (benign) and 1 (attack)"
        )
    return model
