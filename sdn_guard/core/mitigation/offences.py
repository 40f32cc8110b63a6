"""Sources that have flooded before."""

import math
from collections import OrderedDict
from typing import NamedTuple

from sdn_guard.core.identities import Source

# Seconds (lab): a source that returns within this time is blocked for twice as long as before.
PROBATION_SECONDS = 600.0
# Sources (lab): how many are remembered.
MAX_OFFENDERS = 65_536


class Record(NamedTuple):
    offences: int = 0
    ended_at: float = -math.inf
    was_dropped: bool = False  # it did not slow down under its last limit


class Offences:
    """Counts each source's blocks that ended without its traffic becoming welcome."""

    def __init__(self) -> None:
        self._records: OrderedDict[Source, Record] = OrderedDict()

    def of(self, source: Source, now: float) -> Record:
        record = self._records.get(source)
        return record if record and now - record.ended_at < PROBATION_SECONDS else Record()

    def note(self, source: Source, began: float, was_dropped: bool, now: float) -> None:
        earlier = self.of(source, now)
        # Blocks that overlapped were one offence.
        count = earlier.offences + (began > earlier.ended_at)
        self._records[source] = Record(count, now, was_dropped)
        self._records.move_to_end(source)
        if len(self._records) > MAX_OFFENDERS:
            self._records.popitem(last=False)
