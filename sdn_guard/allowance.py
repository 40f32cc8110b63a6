"""A token bucket."""


class Allowance:
    def __init__(self, per_second: float, burst: float) -> None:
        self._per_second, self._burst = per_second, burst
        self._tokens, self._counted_at = burst, float("-inf")

    def take(self, now: float) -> bool:
        """Refusals cost too, so that a steady excess gets nothing, not a trickle."""
        refilled = min(self._tokens + (now - self._counted_at) * self._per_second, self._burst)
        self._tokens, self._counted_at = max(refilled - 1, -self._burst / 10), now
        return refilled >= 1
