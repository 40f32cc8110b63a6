"""The ranges from which random scenarios draw, for floods and benign traffic alike."""

import math
import random
from typing import Any

SLOWEST, FASTEST_PACED = 20, 20_000  # packets a second
SIZES = (0, 8, 32, 64, 120, 200, 512, 800, 1200, 1400)
Entry = dict[str, Any]  # of a scenario's traffic, roles, services or events


class Draw(random.Random):
    def between(self, low: float, high: float) -> float:
        """Evenly over the orders of magnitude."""
        return round(math.exp(self.uniform(math.log(low), math.log(high))), 2)

    def chance(self, probability: float) -> bool:
        return self.random() < probability
