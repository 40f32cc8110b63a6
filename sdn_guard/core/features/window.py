"""The active flows of the switches just polled, and what is known of their reverse traffic."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdn_guard.core.flows.readings import Bools, Floats, Ints
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.network.fields import Datagrams


@dataclass(frozen=True)
class Window:
    table: FlowTable
    now: float
    switches: list[int]  # those that were read
    packet_ins: list[int]  # for each of them
    port_totals: Floats  # one row per port
    port_gains: Floats

    # One element, or row, per flow.
    rows: Ints
    switch_place: Ints  # in `switches`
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
    flooded_rate: Floats
    unwanted_rate: Floats  # the greatest of those four
    unconfirmed_rate: Floats  # as much of a sign as awaits a second window
    is_recounted: Bools  # some of its packets are evidence already, by way of the meters

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def samples(self) -> Datagrams:
        return Datagrams(self.table.sample[self.rows])

    def port_gain(self, column: int) -> Floats:
        return self.port_gains[:, column][self.port_slot]

    def by_switch(self, values: list[int]) -> Ints:
        """For each flow, its switch's value."""
        return np.array(values)[self.switch_place]

    def switches_of(self, at: Ints | Bools) -> set[int]:
        return {self.switches[place] for place in set(self.switch_place[at].tolist())}

    def unblocked(self, at: Ints) -> Ints:
        return at[self.table.blocked_until(self.rows[at]) <= self.now]
