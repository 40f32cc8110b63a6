"""How a benchmark states what it measured."""

from typing import NamedTuple


class Result(NamedTuple):
    what: str
    measured: str
    target: str
    is_met: bool | None  # None for a figure that has no target

    def __str__(self) -> str:
        verdict = "" if self.is_met is None else "ok" if self.is_met else "MISSED"
        return f"{verdict:6} {self.what}: {self.measured} [{self.target}]"
