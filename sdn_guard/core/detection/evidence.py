"""Evidence against each source, accumulated over polls: P = a + P_prev * (1 - a)."""

import numpy as np

from sdn_guard.core.flows.readings import Floats, Ints

# One row weighs at most half, so a alert takes three polls of a certain flood.
ROW_WEIGHT = 0.5
ALERT_LEVEL = 0.85
HALF_LIFE_SECONDS = 0.5


class Evidence:
    """Keeps a level for each number up to `limit`: a source's, or a flow's."""

    def __init__(self, limit: int) -> None:
        self._level = np.zeros(limit + 1)
        self._updated_at = np.zeros(limit + 1)
        self._generation = np.zeros(limit + 1, np.int64)

    def add(
        self, sources: Ints, generations: Ints, scores: Floats, seconds: Floats, now: float
    ) -> Floats:
        """Weigh one suspicious window of each of these distinct sources; return their levels.

        Evidence decays for the time that was not spent flooding, so that the outcome does not
        depend on how often a switch can be polled.
        """
        blameless = np.maximum(now - self._updated_at[sources] - seconds, 0)
        earlier = self._level[sources] * np.exp2(-blameless / HALF_LIFE_SECONDS)
        earlier *= self._generation[sources] == generations  # numbers are reused, and guilt is not
        self._generation[sources] = generations
        weight = ROW_WEIGHT * scores
        levels: Floats = weight + earlier * (1 - weight)
        self._level[sources], self._updated_at[sources] = levels, now
        return levels
