"""Which of a model's features are codes, and not amounts. It is kept in the model's `training`."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ValidationError
lazy import pandas as pd

from sdn_guard.detectors.model import Model
from sdn_guard.errors import UserError, describe_invalid
lazy from sdn_guard.datasets.layout import Layout
lazy from sdn_guard.datasets.table import Table

_PROTOCOL_COLUMN = r"((ip|nw|l4).?)?proto(col)?(.?(type|number))?"
# CICFlowMeter writes 0 for all that is neither TCP nor UDP.
_PROTOCOLS = {
    0: "0",
    1: "ICMP",
    2: "IGMP",
    6: "TCP",
    17: "UDP",
    47: "GRE",
    50: "ESP",
    51: "AH",
    58: "ICMPv6",
    132: "SCTP",
}


class Coding(BaseModel):
    from_text: list[str] = []  # such as service=http, which is 1 where that column has that value
    names: dict[str, dict[int, str]] = {}  # by feature, what each of its numbers stands for

    @classmethod
    def of_table(cls, table: Table, features: Sequence[str]) -> Coding:
        # A column of numbers may have an equals sign in its own name.
        from_text = [name for name in features if "=" in name]
        if from_text:
            layout = Layout(table.paths[0])
            from_text = [name for name in from_text if not layout.has(name)]
        names = {name: found for name in features if (found := _protocols(table.features[name]))}
        return cls(from_text=from_text, names=names)

    @classmethod
    def of_model(cls, model: Model) -> Coding:
        try:
            return cls.model_validate(model.training.get("coding", {}))
        except ValidationError as error:
            raise UserError(f"the model's coding is damaged: {describe_invalid(error)}") from error

    def as_training(self) -> dict[str, Any]:
        return {"coding": self.model_dump(mode="json")}


def _protocols(column: pd.Series) -> dict[int, str]:
    """Empty unless these are IP protocol numbers. Some tables number protocols 0, 1 and 2."""
    if not re.fullmatch(_PROTOCOL_COLUMN, column.name, re.IGNORECASE):
        return {}
    numbers = set(column.dropna().unique().tolist())
    names = {number: name for number, name in _PROTOCOLS.items() if number in numbers}
    return names if len(names) == len(numbers) and {"TCP", "UDP"} & {*names.values()} else {}
