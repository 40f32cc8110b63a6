"""Evidence against each source, accumulated over polls: P = a + P_prev * (1 - a)."""

import numpy as np

from sdn_guard.features.readings import Floats, Ints

# One row weighs at most half, so a conviction takes three polls of a certain flood.
ROW_WEIGHT = 0.5
CONVICTION = 0.85
HALF_LIFE_SECONDS = 0.15


class Evidence:
    """Sources are numbers below `limit`. One that is handed on must have been quiet a while."""

    def __init__(self, limit: int) -> None:
        self._level = np.zeros(limit + 1)
        self._updated_at = np.zeros(limit + 1)

    def add(self, sources: Ints, scores: Floats, seconds: Floats, now: float) -> Floats:
        """Weigh one suspicious window of each of these distinct sources; return their levels.

        Evidence decays for the time that was not spent flooding, so that the outcome does not
        depend on how often a switch can be polled.
        """
        blameless = np.maximum(now - self._updated_at[sources] - seconds * scores, 0)
        earlier = self._level[sources] * np.exp2(-blameless / HALF_LIFE_SECONDS)
        weight = ROW_WEIGHT * scores
        levels: Floats = weight + earlier * (1 - weight)
        self._level[sources], self._updated_at[sources] = levels, now
        return levels
