"""One poll of one switch, as columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]

RX_PACKETS, TX_PACKETS, RX_BYTES, TX_BYTES, SECONDS = range(5)


@dataclass(frozen=True)
class FlowReading:
    """Running totals, one element per count entry. NaN stands for an unavailable counter."""

    ticket: Ints
    counter: Ints
    packets: Floats
    octets: Floats
    age: Floats  # seconds, by the switch's clock


@dataclass(frozen=True)
class PortReading:
    """Running totals, one row per port, with the columns named above."""

    numbers: Ints  # ascending
    totals: Floats

    def lookup(self, numbers: Ints) -> Floats:
        """The totals of these ports; NaN for a port that this reading lacks."""
        if np.array_equal(numbers, self.numbers):
            return self.totals
        slots = self.slots(numbers)
        return np.vstack([self.totals, np.full(5, np.nan)])[slots]

    def slots(self, numbers: Ints) -> Ints:
        """The row of each port, or one past the last row."""
        slots = np.searchsorted(self.numbers, numbers)
        found = np.append(self.numbers, -1)[slots] == numbers
        return np.where(found, slots, len(self.numbers))

    def since(self, earlier: "PortReading") -> Floats:
        """What each total has gained; NaN throughout for a port that was reset or is new."""
        gained = self.totals - earlier.lookup(self.numbers)
        gained[(gained < 0).any(axis=1)] = np.nan
        return gained


NO_PORTS = PortReading(np.empty(0, np.int64), np.empty((0, 5)))
