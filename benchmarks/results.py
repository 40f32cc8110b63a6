"""How a benchmark states what it measured."""

from typing import NamedTuple


class Result(NamedTuple):
    what: str
    measured: str
    target: str
    is_met: bool

    def __str__(self) -> str:
        return (
            f"{'ok    ' if self.is_met else 'MISSED'} {self.what}: {self.measured} [{self.target}]"
        )
