"""One time line for a capture whose clock goes back, as it does where files were joined."""

import math
from dataclasses import dataclass

import numpy as np

from sdn_guard.core.arrays import Floats

_MOST_DISORDER_SECONDS = 2.0  # several interfaces' buffers are written in turn
_MOST_STRETCHES = 8


@dataclass
class _Stretch:
    """Packets whose stamps follow on from each other."""

    latest: float  # stamp
    shift: float  # seconds, to be added to its stamps


class Clock:
    """Where the stamps go back, the time line carries on from the latest packet.

    Stamps may also take turns between several clocks: two interfaces disagree, or some packets
    are stamped 1970. So a stretch that is taken up again keeps the shift that it had.
    """

    def __init__(self) -> None:
        self.began, self.ended = math.nan, -math.inf
        self.steps_back = 0
        self._stretches: list[_Stretch] = []  # the current one last
        self._previous = math.nan  # packet's time

    @property
    def seconds(self) -> float:
        return self.ended - self.began if self._stretches else 0.0

    def times(self, stamps: Floats) -> Floats:
        """The times of the next packets."""
        if not self._stretches:
            self.began = self.ended = self._previous = float(stamps[0])
            self._stretches.append(_Stretch(self.began, 0.0))
        current = self._stretches[-1]
        latest = np.maximum.accumulate(np.append(current.latest, stamps))
        if (np.abs(stamps - latest[:-1]) > _MOST_DISORDER_SECONDS).any():
            return np.fromiter(map(self._time, stamps.tolist()), float, len(stamps))
        current.latest, self._previous = float(latest[-1]), float(stamps[-1]) + current.shift
        self.ended = max(self.ended, current.latest + current.shift)
        return stamps + current.shift

    def _time(self, stamp: float) -> float:
        stretch = self._stretches[-1]
        if abs(stamp - stretch.latest) > _MOST_DISORDER_SECONDS:
            stretch = self._jump(stamp)
        time = self._previous = stamp + stretch.shift
        stretch.latest, self.ended = max(stretch.latest, stamp), max(self.ended, time)
        return time

    def _jump(self, stamp: float) -> _Stretch:
        stretches = self._stretches
        near = (each for each in stretches if abs(stamp - each.latest) <= _MOST_DISORDER_SECONDS)
        if stretch := next(near, None):
            stretches.remove(stretch)
        else:
            stretch = _Stretch(stamp, stretches[-1].shift)
        if stamp + stretch.shift < self.ended - _MOST_DISORDER_SECONDS:
            # Stamps that crept back took time to do so, or a reversed file would last no time.
            stretch.shift = self.ended + (self.ended - self._previous) - stamp
            self.steps_back += 1
        self._stretches = [*stretches[1 - _MOST_STRETCHES :], stretch]
        return stretch
