"""Notice a port that brings ever new sources, as an attempt to fill the tables does.

The budgets of admission.py make that harmless, so it is reported, and nothing is dropped.
"""

import logging
from collections import Counter as Tally

import numpy as np

from sdn_guard.core.flows.admission import Admission
from sdn_guard.core.flows.rates import RateMeter
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import Port

log = logging.getLogger(__name__)

# Seconds, and sources/s (lab): a port churns if it brings the second for as long as the first.
PERIOD_SECONDS, CHURNING_RATE = 4.0, 20


class Churn:
    """Keeps the ports that churn now, each with its sources a second that send only once."""

    def __init__(self, table: FlowTable, admission: Admission, counters: RateMeter) -> None:
        self._table, self._admission, self._counters = table, admission, counters
        self._since = -np.inf
        self.rates: dict[Port, float] = {}

    def sweep(self, now: float) -> None:
        if (seconds := now - self._since) < PERIOD_SECONDS:
            return
        counts = self._silent_sources() + self._admission.take_strangers()
        rates = {port: n / seconds for port, n in counts.items() if n / seconds >= CHURNING_RATE}
        for port in rates.keys() - self.rates.keys():
            log.warning(
                "CHURN at %s: %d new sources a second, which send one packet each. They may be "
                "forged to fill the tables, of which this port gets only its share",
                *(port, rates[port]),
            )
        self._since, self.rates = now, rates

    def _silent_sources(self) -> Tally[Port]:
        """Those that got entries in this period, and have been read, and have not sent again."""
        table, rows = self._table, self._table.live_rows()
        rows = rows[(table.installed_at[rows] > self._since) & (table.read_at[rows] > 0)]
        rows = rows[~self._counters.packets[rows].any(axis=1)]
        sources = table.source[rows]
        rows = rows[table.sources.holders[sources] == 1]
        return Tally(map(Port, table.switch[rows].tolist(), table.port[rows].tolist(), strict=True))
