"""A scenario's runs under one defence, beside the same runs with none."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from statistics import median
from typing import Any

from sdn_guard.lab.names import Names
from sdn_guard.lab.runner import NO_DEFENCE, Defence
from sdn_guard.lab.scenario import Scenario
from sdn_guard.lab.scoring import Score

UNDEFENDED = "Without defence"


@dataclass(frozen=True)
class Experiment:
    scenario: Scenario
    defence: Defence
    scores: list[Score]  # one for each seed
    undefended: list[Score] = field(default_factory=list)  # likewise, or none at all

    @property
    def title(self) -> str:
        if self.defence == NO_DEFENCE:
            return UNDEFENDED
        return "With the given controller" if self.defence.command else "With sdn_guard"

    @property
    def sides(self) -> dict[str, list[Score]]:
        """The runs that are compared, by title."""
        return ({UNDEFENDED: self.undefended} if self.undefended else {}) | {
            self.title: self.scores
        }

    @cached_property
    def names(self) -> Names:
        return Names(self.scenario)

    def each_seed(self) -> list[Experiment]:
        return [
            Experiment(self.scenario, self.defence, [score], self.undefended[at : at + 1])
            for at, score in enumerate(self.scores)
        ]

    def facts(self) -> dict[str, Any]:
        undefended = _facts(self.undefended) if self.undefended else None
        return {**_facts(self.scores), "undefended": undefended}


def _facts(scores: list[Score]) -> dict[str, Any]:
    times = [score.time_to_block for score in scores if score.time_to_block is not None]
    harmed = [bool(score.harm.harmed_hosts) for score in scores if score.harm]
    return {
        "runs": len(scores),
        "runs_with_every_attack_blocked": len(times),
        "median_time_to_block": round(median(times), 3) if times else None,
        "slowest_time_to_block": max(times, default=None),
        "runs_with_an_innocent_blocked": sum(bool(s.innocent_hosts_blocked) for s in scores),
        "runs_with_an_innocent_harmed": sum(harmed) if harmed else None,
        "results": [*map(asdict, scores)],
    }
