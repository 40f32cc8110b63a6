"""The active flows of one poll, with what is known of the traffic coming back to them."""

from dataclasses import dataclass

import numpy as np

from sdn_guard.features.flow_table import FlowTable
from sdn_guard.features.numbering import NOBODY
from sdn_guard.features.readings import Bools, Floats, Ints, PortReading
from sdn_guard.features.signs import REPLIES_PER_REQUEST
from sdn_guard.identities import Counter


@dataclass(frozen=True)
class Window:
    table: FlowTable
    switch: int
    now: float
    packet_ins: int
    ports: PortReading
    port_gains: Floats  # one row per port

    # One element, or row, per flow.
    rows: Ints
    port_slot: Ints
    seconds: Floats
    rates: Floats  # by Counter
    packet_rate: Floats
    byte_rate: Floats
    payload: Floats
    back_rates: Floats
    back_packet_rate: Floats
    back_byte_rate: Floats
    unfinished_rate: Floats
    reset_rate: Floats
    refused_rate: Floats

    def __len__(self) -> int:
        return len(self.rows)

    def port_gain(self, column: int) -> Floats:
        return self.port_gains[:, column][self.port_slot]

    def peers(self, at: Ints) -> Ints:
        """The row of each of these flows' busiest reverse flow, or NOBODY."""
        table = self.table
        return table.busiest[table.opposite[table.direction[self.rows[at]]]].astype(np.int64)

    def peer_is_unread(self, at: Ints) -> Bools:
        """Whether the reverse flow was last read before these flows' windows began."""
        peers = self.peers(at)
        began = self.now - self.seconds[at] * 1.5  # replies do not arrive in step
        is_unread: Bools = (peers != NOBODY) & (self.table.read_at[peers] < began)
        return is_unread

    def is_excused(self, at: Ints) -> Bools:
        """Whether these flows may be replies, or look bad because of what we do or miss."""
        table, rows = self.table, self.rows[at]
        rate, back_rate = self.packet_rate[at], self.back_packet_rate[at]
        requests, back_requests = (r[at, Counter.REQUEST] for r in (self.rates, self.back_rates))
        leads = np.where(
            requests + back_requests > 0,
            requests > 0.5 * back_requests,
            table.spoke_first[rows] & (rate > back_rate),
        )
        leads |= self.reset_rate[at] + self.refused_rate[at] > 0  # both discount replies
        is_reply = ~leads & (back_rate * REPLIES_PER_REQUEST >= rate)

        is_blind = self.peer_is_unread(at) | table.misses_reverse(rows)
        only_asks = requests > self.rates[at, Counter.PLAIN]
        # The clients of a blocked host get no answers, through no fault of their own.
        peer_is_dropped = table.is_dropped(self.peers(at), self.now)
        excused: Bools = is_reply | (is_blind & ~only_asks) | peer_is_dropped
        return excused
