"""Which flows are being dropped. They are still counted, so the features must allow for it."""

import numpy as np

from sdn_guard.core.arrays import Bools, Floats, Ints
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import Flow, Rule

# Seconds (lab): replies to a flood go on for this long after its block.
DRAIN_SECONDS = 0.5
_SPAN = _BEGINS, _ENDS = range(2)


class Drops:
    """Keeps, for each flow and for each whole source, when its block takes hold and ends."""

    def __init__(self, table: FlowTable) -> None:
        self._table = table
        self._of_flow = table.flows.column(np.float64, len(_SPAN))
        self._of_source = table.sources.column(np.float64, len(_SPAN))

    def mark(self, rule: Rule, flow: Flow | None, since: float, until: float) -> None:
        """Note that this rule drops this flow. A rule for a whole source needs no flow."""
        span = since + DRAIN_SECONDS, until
        if rule.protocol is None:
            if source := self._table.sources.number(rule.sender):
                self._of_source[source] = span
        elif flow and (row := self._table.flows.number(flow)):
            self._of_flow[row] = span

    def unmark(self, rule: Rule) -> None:
        self._of_source[self._table.sources.number(rule.sender)] = 0
        if rule.protocol is not None:
            self._of_flow[self._table.flows.number(rule.flow)] = 0

    def is_dropped(self, rows: Ints, now: float) -> Bools:
        alone = self._of_flow.take(rows, axis=0)
        wholly = self._of_source.take(self._table.source[rows], axis=0)
        return _is_within(alone, now) | _is_within(wholly, now)

    def is_blocked(self, row: int, now: float) -> bool:
        """Whether a rule for this very flow stands, even if it has not yet taken hold."""
        return bool(now < self._of_flow[row, _ENDS])

    def blocked_until(self, rows: Ints | int) -> Floats:
        """When the last block of each flow, or of its whole source, ends."""
        wholly = self._of_source[self._table.source[rows], _ENDS]
        until: Floats = np.maximum(self._of_flow[rows, _ENDS], wholly)
        return until


def _is_within(spans: Floats, now: float) -> Bools:
    return (spans[:, _BEGINS] <= now) & (now < spans[:, _ENDS])
