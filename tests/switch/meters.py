"""A meter with one drop band: a token bucket, which starts full."""


class Meter:
    def __init__(self, rate, burst, is_in_packets, now):
        """The rate and the burst are in packets, or else in kilobits."""
        self.rate, self.burst, self.is_in_packets = rate, burst, is_in_packets
        self.added_at = now
        self.packets_in = self.bytes_in = self.packets_dropped = self.bytes_dropped = 0.0
        self._tokens, self._filled_at = burst, now

    def admit(self, count, size, now):
        """How many pass, of `count` packets of `size` bytes that all arrive at this instant."""
        tokens = min(self.burst, self._tokens + (now - self._filled_at) * self.rate)
        cost = 1 if self.is_in_packets else size * 8 / 1000
        if count * cost <= tokens:
            passed, self._tokens = count, tokens - count * cost
        else:
            passed, self._tokens = tokens / cost, 0
        self._filled_at = now
        self.packets_in += count
        self.bytes_in += count * size
        self.packets_dropped += count - passed
        self.bytes_dropped += (count - passed) * size
        return passed
