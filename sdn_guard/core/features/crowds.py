"""Many slow flows may make one flood: from one source, or at one target."""

import numpy as np

from sdn_guard.core.arrays import Bools, Floats, Ints
from sdn_guard.core.features import formulas
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import ICMP, ICMPV6

# Seconds (lab): rates are smoothed, since one packet in a short window looks like twenty a second.
SMOOTHING_SECONDS = 0.25
# Packets/s (lab): one loud flood is no crowd, and must not implicate the quiet flows around it.
MOST_FROM_ONE_FLOW = 150.0
# Packets/s (lab): a smoothed rate below this has died away.
NEGLIGIBLE_RATE = 0.1
# Share (lab): a monitor's pings to many hosts are answered, and burden none of them.
WEIGHT_OF_AN_ANSWERED_PING = 0.5
_SUMS = ("rates", "squares")


class Crowds:
    """Sums the unwanted rates of the flows that share a source, and of those with one target."""

    def __init__(self, table: FlowTable) -> None:
        self._table = table
        self.unwanted_rate = table.flows.column(np.float32)  # capped and smoothed
        self._of_source = table.totals(table.source, len(_SUMS))
        self._of_target = table.totals(table.target, len(_SUMS))

    def advance(self, rows: Ints, unwanted: Floats, seconds: Floats, is_stopped: Bools) -> None:
        """A flow whose flood is stopped before it is counted stays in its crowds as it was."""
        table, earlier = self._table, self.unwanted_rate[rows]
        unwanted = np.maximum(unwanted, earlier * is_stopped)
        change = np.minimum(unwanted, MOST_FROM_ONE_FLOW) - earlier
        rate = (earlier + change * np.minimum(seconds / SMOOTHING_SECONDS, 1)).astype(np.float32)
        rate[rate < NEGLIGIBLE_RATE] = 0
        if not len(changed := np.flatnonzero(rate != earlier)):
            return
        rows, rate = rows[changed], rate[changed]
        self.unwanted_rate[rows] = rate
        self._of_target.set(rows, rate, rate * rate)
        is_ping = (table.protocol[rows] == ICMP) | (table.protocol[rows] == ICMPV6)
        is_answered = table.opposite[table.direction[rows]] != NOBODY
        rate = np.where(is_ping & is_answered, rate * WEIGHT_OF_AN_ANSWERED_PING, rate)
        self._of_source.set(rows, rate, rate * rate)

    def from_source(self, rows: Ints) -> Floats:
        """For each flow, the unwanted rate of all that its source sends."""
        return self._of_source.around(rows)

    def around(self, rows: Ints) -> Floats:
        """For each flow, the rate of the larger of its two crowds."""
        table = self._table
        by_source, by_target = (
            formulas.crowd(totals.parts(rows)[0], totals.of(groups[rows]))
            for totals, groups in ((self._of_source, table.source), (self._of_target, table.target))
        )
        larger: Floats = np.maximum(by_source, by_target)
        return larger
