"""The active flows of one poll, with what is known of the traffic coming back to them."""

from dataclasses import dataclass
from functools import cached_property

from sdn_guard.features.fields import Datagrams
from sdn_guard.features.flow_table import FlowTable
from sdn_guard.features.readings import Floats, Ints, PortReading


@dataclass(frozen=True)
class Window:
    table: FlowTable
    switch: int
    now: float
    packet_ins: int
    unconfirmed_rate: float  # the most that any flow's sign awaits a second window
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
    flooded_rate: Floats
    unwanted_rate: Floats  # the greatest of those four

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def samples(self) -> Datagrams:
        return Datagrams(self.table.sample[self.rows])

    def port_gain(self, column: int) -> Floats:
        return self.port_gains[:, column][self.port_slot]
