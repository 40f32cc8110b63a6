"""Notice that a receiver is offered more than its port delivers."""

from dataclasses import dataclass

# TCP gives way to a stream that fills a link, so the loss is small and must be summed over time.
TOLERATED_LOSS = 0.005
# More than can be in flight between the readings of the two ends, in seconds of traffic.
PROVEN_BACKLOG_SECONDS = 0.1
SETTLING_SECONDS = 0.3
FORGOTTEN_AFTER_SECONDS = 1.5


@dataclass
class Congestion:
    """One receiver's accounts, in bytes."""

    began: float
    updated_at: float
    delivered: float
    missing: float = 0.0
    capacity: float = 0.0  # per second: what it has lately been getting

    def update(self, offered_rate: float, delivered: float, now: float) -> None:
        seconds, gained = now - self.updated_at, delivered - self.delivered
        self.updated_at, self.delivered = now, delivered
        if not (seconds > 0 and gained >= 0):  # also where the port has no counters
            return
        self.capacity += (gained / seconds - self.capacity) * min(seconds / SETTLING_SECONDS * 2, 1)
        if now - self.began > SETTLING_SECONDS:
            lost = offered_rate * seconds * (1 - TOLERATED_LOSS) - gained
            # Capped, so that old losses are soon paid off.
            self.missing = min(
                max(self.missing + lost, 0), 2 * PROVEN_BACKLOG_SECONDS * offered_rate
            )

    def is_proven(self, offered_rate: float) -> bool:
        return self.capacity > 0 and self.missing > PROVEN_BACKLOG_SECONDS * offered_rate
