"""Run each event as one turn, and recover from a fault inside it.

The core changes its state first and returns commands afterwards, so a fault in between would
leave it believing in entries that no switch has. There is no telling which. So every switch is
set up again, as after a restart but with the blocks that the core holds.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sdn_guard.openflow.dispatch import Dispatcher

log = logging.getLogger("sdn_guard")

# So many faults within so many seconds will not go away by themselves.
RECURRING_FAULTS, RECURRING_SECONDS = 5, 60.0


class Turns:
    """Sends what each turn has queued, counts faults, and gives up when they keep recurring."""

    def __init__(
        self, dispatcher: Dispatcher, clock: Callable[[], float], give_up: Callable[[], None]
    ) -> None:
        self._dispatcher, self._clock, self._give_up = dispatcher, clock, give_up
        self._latest_faults: deque[float] = deque(maxlen=RECURRING_FAULTS)
        self.faults = 0

    @contextmanager
    def turn(self) -> Iterator[None]:
        try:
            yield
            self._dispatcher.flush()
        except Exception:  # one fault must not end a connection, or stop the clock
            log.exception("internal error: setting up every switch again")
            self._recover()

    def _recover(self) -> None:
        now, latest = self._clock(), self._latest_faults
        self.faults += 1
        latest.append(now)
        if len(latest) == RECURRING_FAULTS and now - latest[0] < RECURRING_SECONDS:
            log.critical(
                "stopping, after %d internal errors in %.1f s", len(latest), now - latest[0]
            )
            self._give_up()
            return
        with self.turn():
            self._dispatcher.reconcile()
