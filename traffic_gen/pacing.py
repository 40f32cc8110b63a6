"""When to send. Every generator runs off this one bounded schedule."""

import math
import time
from collections.abc import Iterator

from traffic_gen.stream import MAX_COUNT, Stream

_FLAT_OUT_BATCH = 128
_SHORTEST_SLEEP = 0.001
_CATCH_UP_SECONDS = 0.05  # a sender that was held up does not make a burst of its backlog


def seconds_sending(stream: Stream, elapsed: float) -> float:
    """For how much of this time since its start the stream was on."""
    elapsed = min(max(elapsed, 0), stream.seconds)
    if stream.shape != "pulse":
        return elapsed
    periods, into_period = divmod(elapsed, stream.period)
    return periods * stream.period / 2 + min(into_period, stream.period / 2)


def due_by(stream: Stream, elapsed: float) -> float:
    """How many should have been sent after this long."""
    if stream.shape == "ramp":
        return stream.rate * elapsed**2 / (2 * stream.seconds)
    return stream.rate * seconds_sending(stream, elapsed)


def batches(stream: Stream, most: int = _FLAT_OUT_BATCH) -> Iterator[int]:
    """Yield how many to send now, at most `most` at a time, until the stream's time is up."""
    began = time.monotonic()
    done = 0
    backlog_limit = max(1, round(stream.rate * _CATCH_UP_SECONDS))
    while (elapsed := time.monotonic() - began) < stream.seconds and done < MAX_COUNT:
        if stream.rate:
            due = math.floor(due_by(stream, elapsed)) + 1
            done = max(done, due - backlog_limit)
            count = min(due - done, most)
        else:
            resting = stream.shape == "pulse" and elapsed % stream.period >= stream.period / 2
            count = 0 if resting else most
        if count:
            done += count
            yield count
        else:
            time.sleep(max(_SHORTEST_SLEEP, min(0.25 / (stream.rate or math.inf), 0.02)))
