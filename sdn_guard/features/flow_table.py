"""The flows being counted: one row of state each, in arrays.

A flow's switch entries carry its ticket, which is its row plus a generation. Joining a poll
to the state is therefore plain indexing, and a late reply about a row's last tenant is ignored.
"""

from collections import Counter as Tally

import numpy as np

from sdn_guard.features.numbering import NOBODY, Numbering
from sdn_guard.features.readings import Bools, Ints
from sdn_guard.features.totals import Totals
from sdn_guard.identities import Counter, Direction, Flow, Port, Source

ROW_BITS, GENERATION_BITS = 24, 14
MAX_FLOWS = 1_000_000
FLOWS_PER_PORT = 4096
UNCOUNTED_MEMORY_SECONDS = 2.0


class FlowTable:
    def __init__(self, limit: int = MAX_FLOWS, per_port: int = FLOWS_PER_PORT) -> None:
        self.limit, self._per_port = limit, per_port
        self.flows: Numbering[Flow] = Numbering(limit)
        self.sources: Numbering[Source] = Numbering(limit)
        self.targets: Numbering[tuple[bytes, int]] = Numbering(limit)  # address, protocol
        self.pairs: Numbering[bytes] = Numbering(limit)  # both addresses
        self.directions: Numbering[Direction] = Numbering(limit)
        self._at_port: Tally[Port] = Tally()
        self.at_switch: Tally[int] = Tally()
        self._generation = 0
        self._rows_used = 0

        # Zeroed pages cost no memory until they are written, so the arrays never need to grow.
        rows = limit + 1
        self.ticket = np.zeros(rows, np.int64)
        self.switch = np.zeros(rows, np.uint64)
        self.port = np.zeros(rows, np.int64)
        self.source = np.zeros(rows, np.int32)
        self.target = np.zeros(rows, np.int32)
        self.pair = np.zeros(rows, np.int32)
        self.direction = np.zeros(rows, np.int32)
        self.protocol = np.zeros(rows, np.int16)
        self.header_bytes = np.zeros(rows, np.uint8)
        self.spoke_first = np.zeros(rows, np.bool_)
        self.sender_mac = np.zeros(rows, np.int64)
        self.receiver_mac = np.zeros(rows, np.int64)
        self.installed_at = np.zeros(rows)

        # The last reading of each entry, and the rates that it gave.
        self.packets = np.zeros((rows, len(Counter)))
        self.octets = np.zeros((rows, len(Counter)))
        self.age = np.zeros((rows, len(Counter)))
        self.packet_rate = np.zeros(rows, np.float32)
        self.read_at = np.zeros(rows)
        self.active_at = np.zeros(rows)

        self.errors = np.zeros(rows, np.float32)
        self.is_disowned = np.zeros(rows, np.bool_)
        self.refused_at = np.zeros(rows)
        self.accepted_rate = np.zeros(rows, np.float32)
        self.asking_seconds = np.zeros(rows, np.float32)

        self.opposite = np.zeros(rows, np.int32)  # by direction: the reverse direction
        self.busiest = np.zeros(rows, np.int32)  # by direction: its busiest row
        self.newest = np.zeros(rows, np.int32)  # by direction: its latest row
        self.dropped_from = np.zeros(rows)  # by source: when its block takes hold, and ends
        self.dropped_until = np.zeros(rows)

        # Rates that get through: by Counter, then in bytes.
        self.direction_rates = Totals(self.direction, len(Counter) + 1)
        self.pair_rate = Totals(self.pair)
        self.unwanted_from_source = Totals(self.source)
        self.unwanted_at_target = Totals(self.target)

        # When an address and protocol last sent, or received, traffic that we had no room for.
        self._sent_uncounted: dict[tuple[bytes, int], float] = {}
        self._received_uncounted: dict[tuple[bytes, int], float] = {}

    def add(self, flow: Flow, sender_mac: bytes, receiver_mac: bytes, now: float) -> int:
        """Give a new flow a row, or NOBODY if its port or the table is full."""
        direction = flow.direction
        if self._at_port[flow.port] >= self._per_port or len(self.flows) >= self.limit:
            self._sent_uncounted[direction.source, direction.protocol] = now
            self._received_uncounted[direction.destination, direction.protocol] = now
            return NOBODY
        row = self.flows.hold(flow)
        self._rows_used = max(self._rows_used, row)
        self._at_port[flow.port] += 1
        self.at_switch[flow.port.switch] += 1
        self._generation = (self._generation + 1) % (1 << GENERATION_BITS)
        self.ticket[row] = self._generation << ROW_BITS | row
        self.switch[row], self.port[row] = flow.port
        self.source[row] = self.sources.hold(flow.source)
        self.target[row] = self.targets.hold((direction.destination, direction.protocol))
        self.pair[row] = self.pairs.hold(direction.source + direction.destination)
        self.protocol[row] = direction.protocol
        self.header_bytes[row] = 14 + (20 if len(direction.source) == 4 else 40)
        self.sender_mac[row] = int.from_bytes(sender_mac, "big")
        self.receiver_mac[row] = int.from_bytes(receiver_mac, "big")
        self.installed_at[row] = self.active_at[row] = now

        forward = self.direction[row] = self.directions.hold(direction)
        backward = self.directions.number(direction.reverse())
        self.spoke_first[row] = backward in (NOBODY, forward)
        if not self.spoke_first[row]:
            self.opposite[forward], self.opposite[backward] = backward, forward
        self.newest[forward] = row
        if self.busiest[forward] == NOBODY:
            self.busiest[forward] = row
        return row

    def remove(self, row: int) -> None:
        port = self.flows.key(row).port
        self._at_port[port] -= 1
        self.at_switch[port.switch] -= 1
        if not self._at_port[port]:
            del self._at_port[port]
        if not self.at_switch[port.switch]:
            del self.at_switch[port.switch]
        self.flows.release(row)
        for totals in (
            *(self.direction_rates, self.pair_rate),
            *(self.unwanted_from_source, self.unwanted_at_target),
        ):
            totals.clear(row)
        source = int(self.source[row])
        if self.sources.release(source):
            self.dropped_from[source] = self.dropped_until[source] = 0
        self.targets.release(int(self.target[row]))
        self.pairs.release(int(self.pair[row]))
        direction = int(self.direction[row])
        for pointer in (self.busiest, self.newest):
            if pointer[direction] == row:
                pointer[direction] = NOBODY
        if self.directions.release(direction):
            self.opposite[self.opposite[direction]] = NOBODY
            self.opposite[direction] = NOBODY
        for column in (
            *(self.ticket, self.packets, self.octets, self.age, self.packet_rate, self.read_at),
            *(self.errors, self.refused_at, self.accepted_rate, self.asking_seconds),
            self.is_disowned,
        ):
            column[row] = 0

    def rows_of(self, tickets: Ints) -> Ints:
        """The row of each ticket, or NOBODY for one that is no longer valid."""
        rows: Ints = np.minimum(tickets & (1 << ROW_BITS) - 1, self.limit)
        rows[self.ticket[rows] != tickets] = NOBODY
        return rows

    def live_rows(self) -> Ints:
        return np.flatnonzero(self.ticket[: self._rows_used + 1])

    def is_dropped(self, rows: Ints, now: float) -> Bools:
        sources = self.source[rows]
        dropped: Bools = (self.dropped_from[sources] <= now) & (now < self.dropped_until[sources])
        return dropped

    def misses_reverse(self, rows: Ints) -> Bools:
        """Whether each flow's reverse traffic could be among what we had no room to count."""
        missed = np.zeros(len(rows), np.bool_)
        if self._sent_uncounted:
            for at, row in enumerate(rows.tolist()):
                source, destination, protocol = self.flows.key(row).direction
                missed[at] = (source, protocol) in self._received_uncounted or (
                    (destination, protocol) in self._sent_uncounted
                )
        return missed

    def forget_uncounted(self, now: float) -> None:
        for times in (self._sent_uncounted, self._received_uncounted):
            for key in [
                key for key, time in times.items() if now - time > UNCOUNTED_MEMORY_SECONDS
            ]:
                del times[key]
