"""Notice that a receiver is offered more than its port delivers."""

import math
from collections import deque
from dataclasses import dataclass, field

# Share (lab): TCP gives way to a stream that fills a link, so the loss is small, and is summed.
TOLERATED_LOSS = 0.002
# Seconds of traffic (lab): a proof is a shortfall of the first, and a second adds at most the
# other. It takes two, so that neither jitter nor a passing outage is taken for congestion.
BACKLOG_SECONDS, MOST_PER_SECOND = 0.07, 0.15
# Seconds (lab): the longest gap between those two proofs.
PROOF_LASTS_SECONDS = 6.0
# Seconds (lab): how long rates take to settle; and how long an idle account is kept.
SETTLING_SECONDS, FORGOTTEN_AFTER_SECONDS = 0.3, 1.5
# Seconds, and readings (lab): a quicker proof is a port that delivers at one rate for this long,
PINNED_SECONDS, PINNED_READINGS = 0.6, 3
# Shares (lab): even to within the first, while offered the second for the third of the time.
EVENNESS, STEADY_EXCESS, TIME_IN_EXCESS = 0.03, 1.035, 0.6


@dataclass
class Congestion:
    """One receiver's accounts, in bytes."""

    began: float
    updated_at: float
    delivered: float
    missing: float = 0.0
    proofs: tuple[float, float] = (-math.inf, -math.inf)  # the times of the last two
    capacity: float = 0.0  # per second: what it has lately been getting
    recent: deque[tuple[float, float, float]] = field(default_factory=deque)  # time, offered, got

    def update(self, offered_rate: float, delivered: float, now: float) -> None:
        seconds, gained = now - self.updated_at, delivered - self.delivered
        self.updated_at, self.delivered = now, delivered
        if not (seconds > 0 and gained >= 0):  # also where the port has no counters
            return
        self.capacity += (gained / seconds - self.capacity) * min(seconds / SETTLING_SECONDS, 1)
        self.recent.append((now - seconds, offered_rate, gained / seconds))
        while len(self.recent) > 1 and now - self.recent[1][0] >= PINNED_SECONDS:
            self.recent.popleft()
        if now - self.began > SETTLING_SECONDS:
            lost = offered_rate * seconds * (1 - TOLERATED_LOSS) - gained
            most = MOST_PER_SECOND * offered_rate * seconds
            self.missing = max(self.missing + min(max(lost, -most), most), 0)
        if self.missing > BACKLOG_SECONDS * offered_rate:
            self.missing, self.proofs = 0, (self.proofs[1], now)

    def is_proven(self, now: float) -> bool:
        earlier, latest = self.proofs
        has_backlog = now - latest < SETTLING_SECONDS and latest - earlier < PROOF_LASTS_SECONDS
        return has_backlog or self._is_pinned(now)

    def _is_pinned(self, now: float) -> bool:
        if len(self.recent) < PINNED_READINGS or now - self.recent[0][0] < PINNED_SECONDS:
            return False
        starts, offered, got = zip(*self.recent, strict=True)
        ends = (*starts[1:], now)
        in_excess = sum(
            end - start
            for start, end, more in zip(starts, ends, offered, strict=True)
            if more > STEADY_EXCESS * max(got)
        )
        is_even = min(got) > (1 - EVENNESS) * max(got)
        return bool(is_even and in_excess > TIME_IN_EXCESS * (now - starts[0]))
