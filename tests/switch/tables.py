"""The flow tables: finding the entry for a packet, and the entries that a message names."""

import heapq
import itertools
from collections import defaultdict
from dataclasses import dataclass, field

from tests.switch.fields import Match
from tests.switch.instructions import Instructions

ALL_TABLES = 0xFF
_WHOLE_COOKIE = 2**64 - 1


@dataclass(eq=False, slots=True)
class Entry:
    table: int
    priority: int
    cookie: int
    match: Match = field(repr=False)
    instructions: Instructions
    hard_timeout: int
    added_at: float
    # Kept as they came, for statistics replies.
    encoded_match: bytes = field(repr=False)
    encoded_instructions: bytes = field(repr=False)
    packets: float = 0.0
    bytes: float = 0.0


class Tables:
    def __init__(self):
        # Dictionaries stand in for sets, so that entries always come in the same order.
        self._by_table = defaultdict(dict)
        self._by_cookie = defaultdict(dict)
        self._by_meter = defaultdict(dict)
        self._by_mask = defaultdict(dict)  # table, then mask, then value, then priority
        self._deadlines = []  # a heap, which also holds entries that have already gone
        self._tie_breakers = itertools.count()

    def size(self, table):
        return len(self._by_table[table])

    def look_up(self, table, key):
        """The entry of highest priority. OpenFlow leaves the choice among equals undefined."""
        best = None
        for mask, by_value in self._by_mask[table].items():
            if by_priority := by_value.get(key & mask):
                priority = max(by_priority)
                if best is None or priority > best.priority:
                    best = by_priority[priority]
        return best

    def find(self, table, match, priority):
        """The entry with exactly this match and priority, if there is one."""
        return self._by_mask[table].get(match.mask, {}).get(match.value, {}).get(priority)

    def select(self, table=ALL_TABLES, match=None, cookie=0, cookie_mask=0):
        """The entries with such a cookie whose match is this one, or narrower."""
        if cookie_mask == _WHOLE_COOKIE:
            same_cookie = self._by_cookie.get(cookie, ())
            entries = [entry for entry in same_cookie if table in (entry.table, ALL_TABLES)]
        else:
            tables = sorted(self._by_table) if table == ALL_TABLES else [table]
            wanted = cookie & cookie_mask
            entries = [
                entry
                for each in tables
                for entry in self._by_table[each]
                if entry.cookie & cookie_mask == wanted
            ]
        if match is None or not match.mask:
            return entries
        return [entry for entry in entries if match.covers(entry.match)]

    def using_meter(self, number):
        return list(self._by_meter.get(number, ()))

    def insert(self, entry):
        value, mask = entry.match
        self._by_table[entry.table][entry] = None
        self._by_cookie[entry.cookie][entry] = None
        self._by_meter[entry.instructions.meter][entry] = None
        by_value = self._by_mask[entry.table].setdefault(mask, {})
        by_value.setdefault(value, {})[entry.priority] = entry
        if entry.hard_timeout:
            deadline = entry.added_at + entry.hard_timeout
            heapq.heappush(self._deadlines, (deadline, next(self._tie_breakers), entry))

    def remove(self, entry):
        value, mask = entry.match
        del self._by_table[entry.table][entry]
        _prune(self._by_cookie, entry.cookie, entry)
        _prune(self._by_meter, entry.instructions.meter, entry)
        _prune(self._by_mask[entry.table], mask, value, entry.priority)

    def modify(self, entry, instructions, encoded_instructions):
        self.remove(entry)
        entry.instructions, entry.encoded_instructions = instructions, encoded_instructions
        self.insert(entry)

    def expire(self, now):
        while self._deadlines and self._deadlines[0][0] <= now:
            *_, entry = heapq.heappop(self._deadlines)
            if entry in self._by_table[entry.table]:
                self.remove(entry)


def _prune(nested, key, *deeper):
    """Delete an item from nested dictionaries, and every dictionary that this leaves empty."""
    if deeper:
        _prune(nested[key], *deeper)
    if not deeper or not nested[key]:
        del nested[key]
