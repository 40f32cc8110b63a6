"""One poll's active flows, with all that a feature may be computed from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdn_guard.core.arrays import Bools, Floats, Ints
from sdn_guard.core.features.conversations import Unwanted
from sdn_guard.core.features.crowds import Crowds
from sdn_guard.core.features.formulas import Exchange
from sdn_guard.core.features.latest_packets import LatestPackets
from sdn_guard.core.features.surveys import Share, Surveys
from sdn_guard.core.features.victims import Victims
from sdn_guard.core.flows.rates import RateMeter
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.network.fields import Datagrams


@dataclass(frozen=True)
class Window:
    """The flows that sent something between two readings of their switch."""

    now: float
    switches: list[int]  # those that were read
    packet_ins: list[int]  # for each of them
    port_totals: Floats  # one row per port
    port_gains: Floats

    # Lasting state, by row.
    table: FlowTable
    counters: RateMeter
    crowds: Crowds
    latest: LatestPackets
    surveys: Surveys
    victims: Victims
    held_requests: Floats
    limited_share: Floats
    served_rate: Floats
    icmp_errors: Floats

    # One element, or row, per flow.
    rows: Ints
    switch_place: Ints  # in `switches`
    port_slot: Ints  # in `port_totals` and `port_gains`
    seconds: Floats
    last_read_at: Floats  # by our clock, which a backlog sets apart from the switch's; else 0
    flows: Exchange
    unwanted: Unwanted
    is_recounted: Bools  # some of its packets are evidence already, by way of the meters

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def samples(self) -> Datagrams:
        """The headers of each flow's latest packet-in."""
        return self.latest.datagrams(self.rows)

    @cached_property
    def crowd(self) -> Floats:
        """For each flow that sends anything unwanted, the rate of the crowd around it."""
        crowd = np.zeros(len(self), np.float32)
        at = np.flatnonzero(self.unwanted.greatest)
        crowd[at] = self.crowds.around(self.rows[at])
        return crowd

    def share(self, share: Share, at: Ints | slice = slice(None)) -> Floats:
        return self.surveys.share(share, self.rows[at])

    def port_gain(self, column: int) -> Floats:
        """For each flow, what one of its port's counters gained."""
        return self.port_gains[:, column][self.port_slot]

    def by_switch(self, values: list[int]) -> Ints:
        """For each flow, its switch's value."""
        return np.array(values)[self.switch_place]

    def switches_of(self, at: Ints | Bools) -> set[int]:
        return {self.switches[place] for place in set(self.switch_place[at].tolist())}
