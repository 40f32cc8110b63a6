"""Limit how often the controller does something."""

# Share of the burst (lab): a bucket that is asked too often goes this far into debt, so that a
# steady excess gets nothing, not a trickle.
DEEPEST_DEBT = 0.1


class TokenBucket:
    """Gives `burst` tokens at once, and then `per_second` of them."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._per_second, self._burst = per_second, burst
        self._tokens, self._counted_at = burst, float("-inf")

    def has_token(self, now: float, count: float = 1) -> bool:
        return self._refilled(now) >= count

    def take(self, now: float, count: float = 1) -> bool:
        """Take tokens, and say whether there were so many."""
        refilled = self._refilled(now)
        self._tokens, self._counted_at = max(refilled - count, -self._burst * DEEPEST_DEBT), now
        return refilled >= count

    def _refilled(self, now: float) -> float:
        return min(self._tokens + (now - self._counted_at) * self._per_second, self._burst)
