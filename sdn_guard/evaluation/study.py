"""Several detectors' outcomes on the same rows, and which rows those were."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sdn_guard.datasets.table import Table
from sdn_guard.evaluation.outcome import Outcome


@dataclass(frozen=True)
class Study:
    table: Table
    outcomes: Sequence[Outcome]
    test: Table | None = None  # if the test rows are not from `table`
    seed: int | None = None  # None for saved models
    services: Sequence[str] = ()
    categories: Sequence[str] = ()

    @cached_property
    def facts(self) -> dict[str, Any]:
        return {
            "results": [outcome.facts() for outcome in self.outcomes],
            "data": self.table.describe(),
            "test_data": None if self.test is None else self.test.describe(),
            "seed": self.seed,
            "services": list(self.services),
            "categories": list(self.categories),
        }
