"""SIGHUP asks for a reload. The event loop looks here at each tick."""

import signal
from contextlib import suppress

_received: list[int] = []


def listen() -> None:
    # Only the main thread may do this. Under os-ken that is the launcher's.
    with suppress(ValueError):
        signal.signal(signal.SIGHUP, lambda number, _: _received.append(number))


def take() -> bool:
    """Say whether one has come since this was last called."""
    count = len(_received)
    del _received[:count]
    return count > 0
