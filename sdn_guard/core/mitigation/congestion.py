"""Notice that a receiver's link is full: it is offered more, and delivers at one steady rate.

An overloaded switch loses packets too, but unevenly, and a rate limit would not mend that.
"""

import math
from collections import deque
from statistics import fmean

from sdn_guard.core.flows.port_traffic import Delivered

# Seconds, and spans (lab): delivery is measured in spans of at least the first. It must be steady
# for so many.
SPAN_SECONDS, STEADY_SPANS = 0.25, 4
# Share (lab): a full link's rate varies by less than this from span to span.
EVENNESS = 0.03
# Share, and seconds (lab): a full link delivers the first of its best rate, or more. That rate is
# halved in the second, in case the link has been slowed.
OF_THE_BEST, BEST_HALF_LIFE = 0.9, 30.0
# Share (lab): counters that are read at different moments may seem to show this much loss.
TOLERATED_LOSS = 0.005
# Seconds of traffic (lab): TCP gives way to a stream that fills a link, so the loss is small, and
# is summed until it comes to the first. A span counts as losing at most the second share, so that
# a stale reading is no proof.
SHORTFALL_SECONDS, MOST_LOST = 0.05, 0.1
# Seconds (lab): how long an idle account is kept.
FORGOTTEN_AFTER_SECONDS = 1.5


class Congestion:
    """One receiver's accounts. Its shortfall starts afresh when its port's rate changes."""

    def __init__(self, delivered: Delivered, now: float) -> None:
        self.updated_at, self._span_began = now, delivered
        self._offers: list[float] = []  # bytes/s, in the span under way
        self._rates: deque[float] = deque(maxlen=STEADY_SPANS)  # bytes/s
        self._best_rate = self._shortfall = 0.0

    @property
    def capacity(self) -> float:
        """In bytes a second."""
        return max(self._rates, default=0.0)

    @property
    def is_proven(self) -> bool:
        is_full = len(self._rates) == STEADY_SPANS and self.capacity > OF_THE_BEST * self._best_rate
        return is_full and self._shortfall > SHORTFALL_SECONDS

    def update(self, offered: float, delivered: Delivered, now: float) -> None:
        """`offered` is in bytes a second."""
        began, self.updated_at = self._span_began, now
        seconds, octets = delivered.seconds - began.seconds, delivered.octets - began.octets
        self._offers.append(offered)
        if 0 <= seconds < SPAN_SECONDS:
            return
        if seconds > 0 and octets >= 0:  # or else the port was reset, or has no counters
            self._add_span(seconds, max(fmean(self._offers), 1), octets / seconds)
        self._span_began, self._offers = delivered, []

    def _add_span(self, seconds: float, offered: float, rate: float) -> None:
        self._rates.append(rate)
        self._best_rate = max(rate, self._best_rate * math.exp2(-seconds / BEST_HALF_LIFE))
        if min(self._rates) < (1 - EVENNESS) * self.capacity:
            self._shortfall = 0.0
            self._rates.clear()
            self._rates.append(rate)
        loss = max(-MOST_LOST, min(1 - TOLERATED_LOSS - rate / offered, MOST_LOST))
        self._shortfall = max(self._shortfall + seconds * loss, 0)
