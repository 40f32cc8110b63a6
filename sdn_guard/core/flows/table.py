"""The flows being counted: one row of state each, in arrays.

A flow's switch entries carry its handle, which is its row plus a generation. Joining a poll
to the state is therefore plain indexing, and a late reply about a row's last tenant is ignored.
"""

from array import array
from collections import Counter as Tally
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sdn_guard.core.flows.index import NOBODY, Index
from sdn_guard.core.flows.readings import Bools, Floats, Ints
from sdn_guard.core.flows.totals import Totals
from sdn_guard.core.identities import (
    TCP,
    UDP,
    Counter,
    Direction,
    Flow,
    Port,
    Source,
    Special,
    is_any,
    is_ipv6,
)
from sdn_guard.core.network.fields import HEADER_BYTES

ROW_BITS, GENERATION_BITS = 24, 13
MAX_FLOWS = 1_100_000  # the last twentieth is kept for pools
UNKNOWN_MAC = bytes(6)
_PORT, _ADDRESS = "QI", "17p"
_DIRECTION = f"{_ADDRESS}{_ADDRESS}H"


def _flow(fields: tuple[Any, ...]) -> Flow:
    return Flow(Port(*fields[:2]), Direction(*fields[2:]))


def _source(fields: tuple[Any, ...]) -> Source:
    return Source(Port(*fields[:2]), fields[2])


class FlowTable:
    def __init__(self, limit: int = MAX_FLOWS) -> None:
        self.limit = limit
        self.flows = Index(limit, _PORT + _DIRECTION, _flow, lambda f: f.port + f.direction)
        self.sources = Index(limit, _PORT + _ADDRESS, _source, lambda s: (*s.port, s.address))
        self.directions: Index[Direction] = Index(limit, _DIRECTION, Direction._make)
        self.targets: Index[tuple[bytes, int]] = Index(limit, f"{_ADDRESS}H", tuple)
        self.pairs: Index[tuple[bytes, bytes]] = Index(limit, 2 * _ADDRESS, tuple)
        self.receivers: Index[tuple[bytes]] = Index(limit, "6s", tuple)  # MAC addresses
        self.rows_at: dict[Port, array[int]] = {}
        self.aggregates_at: Tally[Port] = Tally()
        self.at_switch: Tally[int] = Tally()
        self.arp_at_switch: Tally[int] = Tally()
        self._generation = 0
        self._rows_used = 0
        self._row_columns: list[NDArray[Any]] = []
        column = self._row_column

        self.handle = column(np.int64)
        self.switch = column(np.uint64)
        self.port = column(np.uint32)
        self._place_at_port = column(np.int32)
        self.source = column(np.int32)
        self.target = column(np.int32)
        self.pair = column(np.int32)
        self.direction = column(np.int32)
        self.receiver = column(np.int32)
        self.protocol = column(np.int16)
        self.header_bytes = column(np.uint8)
        self.sender_mac = column(np.int64)
        self.receiver_mac = column(np.int64)
        self.installed_at = column(np.float64)
        self.spoke_first = column(np.bool_)
        self.is_aggregate = column(np.bool_)
        self.is_untracked = column(np.bool_)

        # The latest reported packet, from its IP header on. Written only if a feature needs it.
        self.sample = np.zeros((limit + 1, HEADER_BYTES), np.uint8)

        # The last reading of its entries, and the rates that it gave.
        self.packets = column(np.float64, len(Counter))
        self.octets = column(np.float64)
        self.age = column(np.float64)  # of its PLAIN entry
        self.sum_of_ages = column(np.float64)
        self.packet_rate = column(np.float32)
        self.read_at = column(np.float64)
        self.active_at = column(np.float64)
        self.was_judged_live = column(np.bool_)  # by its meters, since that reading

        # What is remembered of a flow's conduct.
        self.errors = column(np.float32)
        self.refused_ports = column(np.int32, 4)  # the latest, each plus one
        self.refused_at = column(np.float64)
        self.is_misdirected = column(np.bool_)  # by its latest reported packet
        self.kinds_reported = column(np.uint8)  # a bit for each Counter; only in a full switch
        self.is_disowned = column(np.bool_)
        self.is_established = column(np.bool_)
        self.accepted_rate = column(np.float32)
        self.unwanted_rate = column(np.float32)
        self.last_resets = column(np.float32)
        self.last_unfinished = column(np.float32)
        self.answered_share = column(np.float32)  # of a pool's samples
        self.allowed_share = column(np.float32)  # likewise
        self.dropped = column(np.float64, 2)  # when its block takes hold, and when that ends

        self.scratch = np.zeros(limit + 1, np.int32)  # all zeros between uses
        self.opposite = np.zeros(limit + 1, np.int32)  # by direction: the reverse direction
        self.busiest = np.zeros(limit + 1, np.int32)  # by direction: its busiest row
        self.newest = np.zeros(limit + 1, np.int32)  # by direction: its latest row
        self.source_tenant = np.zeros(limit + 1, np.int32)  # by source: how many had its number
        self.source_dropped = np.zeros((limit + 1, 2))
        self.receiver_is_flooded = np.zeros(limit + 1, np.bool_)

        self.direction_rates = Totals(self.direction, len(Counter) + 1)  # and bytes
        self.pair_rate = Totals(self.pair)
        self.offered_bytes = Totals(self.receiver)
        self.crowd_of_source = Totals(self.source, 2)
        self.crowd_of_target = Totals(self.target, 2)

    def _row_column(self, kind: DTypeLike, *width: int) -> NDArray[Any]:
        # Zeroed pages cost no memory until they are written, so the arrays never need to grow.
        self._row_columns.append(np.zeros((self.limit + 1, *width), kind))
        return self._row_columns[-1]

    def add(self, flow: Flow, sender_mac: bytes, receiver_mac: bytes, now: float) -> int:
        port, direction = flow
        (switch, number), (source, destination, protocol) = port, direction
        row = self.flows.number(flow, is_held=True)
        if row > self._rows_used:
            self._rows_used = row
        neighbours = self.rows_at.get(port) or self.rows_at.setdefault(port, array("i"))
        self._place_at_port[row] = len(neighbours)
        neighbours.append(row)
        self.at_switch[switch] += 1
        self._generation = (self._generation + 1) % (1 << GENERATION_BITS)
        self.handle[row] = self._generation << ROW_BITS | row
        self.switch[row], self.port[row], self.protocol[row] = switch, number, protocol
        self.source[row] = self.sources.number(Source(port, source), is_held=True)
        self.target[row] = self.targets.number((destination, protocol), is_held=True)
        self.pair[row] = self.pairs.number((source, destination), is_held=True)
        self.receiver[row] = self.receivers.number((receiver_mac,), is_held=True)
        self.header_bytes[row] = 14 + (40 if is_ipv6(source) else 20)
        self.sender_mac[row] = int.from_bytes(sender_mac, "big")
        self.receiver_mac[row] = int.from_bytes(receiver_mac, "big")
        self.installed_at[row] = self.active_at[row] = now
        if flow.is_aggregate:
            self.aggregates_at[port] += 1
            self.is_aggregate[row] = self.answered_share[row] = True
            self.is_untracked[row] = is_any(source)
        if protocol not in (TCP, UDP):
            self.arp_at_switch[switch] += protocol == Special.ARP
            if protocol == Special.ODD_TCP:  # its victim answers in ordinary TCP
                direction = direction._replace(protocol=TCP)

        forward = self.direction[row] = self.directions.number(direction, is_held=True)
        backward = self.directions.number(direction.reverse())
        if backward in (NOBODY, forward):
            self.spoke_first[row] = True
        else:
            self.opposite[forward], self.opposite[backward] = backward, forward
        self.newest[forward] = row
        if not self.busiest[forward]:
            self.busiest[forward] = row
        return row

    def remove(self, row: int) -> None:
        port = self.flows.key(row).port
        neighbours, place = self.rows_at[port], self._place_at_port[row]
        neighbours[place], self._place_at_port[neighbours[-1]] = neighbours[-1], place
        neighbours.pop()
        self.at_switch[port.switch] -= 1
        self.arp_at_switch[port.switch] -= int(self.protocol[row] == Special.ARP)
        self.aggregates_at[port] -= int(self.is_aggregate[row])
        if not neighbours:
            del self.rows_at[port], self.aggregates_at[port]
        if not self.at_switch[port.switch]:
            del self.at_switch[port.switch], self.arp_at_switch[port.switch]
        for totals in (
            *(self.direction_rates, self.pair_rate, self.offered_bytes),
            *(self.crowd_of_source, self.crowd_of_target),
        ):
            totals.clear(row)
        self.flows.release(row)
        self.targets.release(int(self.target[row]))
        self.pairs.release(int(self.pair[row]))
        if self.sources.release(int(self.source[row])):
            self.source_dropped[self.source[row]] = 0
            self.source_tenant[self.source[row]] += 1
        if self.receivers.release(int(self.receiver[row])):
            self.receiver_is_flooded[self.receiver[row]] = False
        direction = int(self.direction[row])
        for pointer in (self.busiest, self.newest):
            if pointer[direction] == row:
                pointer[direction] = NOBODY
        if self.directions.release(direction):
            self.opposite[self.opposite[direction]] = NOBODY
            self.opposite[direction] = NOBODY
        if self.sample[row, 0]:
            self.sample[row] = 0
        for column in self._row_columns:
            column[row] = 0

    def keep_sample(self, row: int, datagram: bytes) -> None:
        self.sample[row] = np.frombuffer(
            datagram[:HEADER_BYTES].ljust(HEADER_BYTES, b"\0"), np.uint8
        )

    def rows_of(self, handles: Ints) -> Ints:
        """The row of each handle, or NOBODY for one that is no longer valid."""
        rows: Ints = np.minimum(handles & (1 << ROW_BITS) - 1, self.limit)
        rows[self.handle[rows] != handles] = NOBODY
        return rows

    def live_rows(self) -> Ints:
        return np.flatnonzero(self.handle[: self._rows_used + 1])

    def port_rows(self, port: Port) -> Ints:
        return np.array(self.rows_at.get(port, ()), np.int64)

    def receiver_of(self, row: int) -> bytes:
        """The MAC address that a flow is sent to."""
        return int(self.receiver_mac[row]).to_bytes(6, "big")

    def is_dropped(self, rows: Ints, now: float) -> Bools:
        alone = self.dropped.take(rows, axis=0)
        wholly = self.source_dropped.take(self.source[rows], axis=0)
        dropped: Bools = ((alone[:, 0] <= now) & (now < alone[:, 1])) | (
            (wholly[:, 0] <= now) & (now < wholly[:, 1])
        )
        return dropped

    def blocked_until(self, rows: Ints) -> Floats:
        """When the last block of each flow, or of its whole source, ends."""
        until: Floats = np.maximum(self.dropped[rows, 1], self.source_dropped[self.source[rows], 1])
        return until
