"""Evidence of a flood, gathered over polls: P = a + P_prev * (1 - a)."""

import numpy as np

from sdn_guard.core.arrays import Floats, Ints, untouched_zeros

# Share of a score (lab): an ordinary window weighs half, so that an alert takes three.
WINDOW_WEIGHT = 0.5
# Level (lab): just under the 0.875 that three windows of a certain flood give.
ALERT_LEVEL = 0.85
# Seconds (lab): evidence halves for each such time without flooding.
HALF_LIFE_SECONDS = 0.5
# Packets/s, and ratio (lab): so many bare SYNs, empty datagrams or ICMP packets, by the flow's
# samples, count for more: a second window is then enough, though one alone never is.
BLATANT_RATE, WEIGHT_OF_THE_BLATANT = 1500, 1.5


class Evidence:
    """Keeps a level from 0 to 1 for each number up to `limit`: a source's, or a flow's."""

    def __init__(self, limit: int) -> None:
        self._level = untouched_zeros(np.float64, limit + 1)
        self._updated_at = untouched_zeros(np.float64, limit + 1)
        self._generation = untouched_zeros(np.int64, limit + 1)

    def add(
        self, numbers: Ints, generations: Ints, scores: Floats, seconds: Floats, now: float
    ) -> Floats:
        """Weigh one suspicious window for each of these distinct numbers; return their levels.

        Evidence decays for the time that was not spent flooding, so that the outcome does not
        depend on how often a switch can be polled.
        """
        blameless = np.maximum(now - self._updated_at[numbers] - seconds, 0)
        earlier = self._level[numbers] * np.exp2(-blameless / HALF_LIFE_SECONDS)
        earlier *= self._generation[numbers] == generations  # a reused number starts afresh
        self._generation[numbers] = generations
        weight = WINDOW_WEIGHT * scores
        levels: Floats = weight + earlier * (1 - weight)
        self._level[numbers], self._updated_at[numbers] = levels, now
        return levels
