"""Follow flows from their first packet to their expiry, and make a Window of each poll."""

from collections import Counter as Tally

import numpy as np

from sdn_guard.core.arrays import Floats, Ints
from sdn_guard.core.commands import Command
from sdn_guard.core.configuration import Configuration
from sdn_guard.core.features.conversations import Conversations, Unwanted
from sdn_guard.core.features.crowds import Crowds
from sdn_guard.core.features.formulas import Exchange
from sdn_guard.core.features.held_requests import HeldRequests
from sdn_guard.core.features.icmp_errors import IcmpErrors
from sdn_guard.core.features.latest_packets import LatestPackets
from sdn_guard.core.features.surveys import Surveys
from sdn_guard.core.features.victims import Delivery, Victims
from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.admission import Admission
from sdn_guard.core.flows.churn import Churn
from sdn_guard.core.flows.drops import Drops
from sdn_guard.core.flows.meter_counts import MeterCounts
from sdn_guard.core.flows.rates import Measured, RateMeter
from sdn_guard.core.flows.readings import MeterReading, PortReading, Readings
from sdn_guard.core.flows.samples import Samples
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.network.hosts import Hosts

# Seconds, and polls (lab): a flow that is idle for the longer of the two is forgotten.
IDLE_SECONDS, IDLE_POLLS = 30.0, 3
# Seconds (Open vSwitch): how long it keeps an idle flow in its datapath's cache, by `max-idle`.
CACHED_SECONDS = 10.0
# Flows (lab): evicting more at once would hold up the polls.
EVICTIONS_PER_SWEEP = 1000
# Share of a fast poll (lab): replies do not come in step, so a window of meters may be this short.
SHORTEST_METER_WINDOW = 0.75
# Seconds (lab): a flow's average rate covers this long, which is longer than a switch's stalls.
AVERAGING_SECONDS = 2.0
# Ratio (lab): after a stall, a switch passes a steady stream on at up to so many times its rate.
CATCHING_UP = 6
# Bytes (protocol): a frame may shed its tag on the way, so they do not count as offered.
VLAN_TAG_BYTES = 4


class Tracker:
    """Holds the parts that keep state for each flow, and runs each reading through them."""

    def __init__(
        self,
        table: FlowTable,
        config: Configuration,
        hosts: Hosts,
        delivery: Delivery,
    ) -> None:
        self.table, self._config = table, config
        self.drops = Drops(table)
        self.admission = Admission(table, self.drops, config)
        self.counters = RateMeter(table)
        self.churn = Churn(table, self.counters)
        self.meter_counts = MeterCounts(table, self.counters)
        self.icmp_errors = IcmpErrors(table, hosts)
        self.latest = LatestPackets(table)
        self.samples = Samples(table)
        self.surveys = Surveys(table, self.samples)
        self.held_requests = HeldRequests(table, self.samples)
        self.conversations = Conversations(
            table, self.icmp_errors, self.latest, self.surveys, self.admission.answered_share
        )
        self.crowds = Crowds(table)
        self.offered_bytes = table.totals(table.receiver)
        self.victims = Victims(
            table, self.conversations.is_established, self.offered_bytes, delivery
        )
        self.average_rate = table.flows.column(np.float32)
        self.cached_at_switch: dict[int, int] = {}
        self._packet_ins: Tally[int] = Tally()

    def count_packet_in(self, switch: int) -> None:
        self._packet_ins[switch] += 1

    def observe(self, readings: Readings, now: float) -> Window:
        """The window that ends with these readings of flow entries."""
        table, measured = self.table, self.counters.measure(readings)
        window, switches = self._make_window(measured, now), measured.switches
        self.admission.note_read(switches, now)
        is_idle = table.active_at[measured.rows] < now - CACHED_SECONDS
        idle = np.bincount(measured.switch_place[is_idle], minlength=len(switches)).tolist()
        for switch, count in zip(switches, idle, strict=True):
            self.cached_at_switch[switch] = table.at_switch[switch] - count
        return window

    def observe_meters(
        self, switch: int, ports: PortReading, meters: MeterReading, is_full: bool, now: float
    ) -> Window | None:
        """The window that ends with this reading of a switch's meters, if they show a flow."""
        shortest = SHORTEST_METER_WINDOW * self._config.settings.fast_poll_seconds if is_full else 0
        measured = self.meter_counts.measure(switch, ports, meters, shortest, now)
        return self._make_window(measured, now) if measured else None

    def unblocked(self, window: Window, at: Ints) -> Ints:
        """Those of these places in a window whose flows have no block."""
        return at[self.drops.blocked_until(window.rows[at]) <= window.now]

    def sweep(self, now: float) -> list[Command]:
        self.meter_counts.sweep(now)
        self.admission.sweep(now)
        self.churn.sweep(now)
        self.surveys.read_samples(now)
        self.latest.sweep()
        table, rows = self.table, self.table.live_rows()
        idle_seconds = max(IDLE_SECONDS, IDLE_POLLS * self._config.settings.slowest_poll)
        idle = rows[now - table.active_at[rows] > idle_seconds]
        commands = self.held_requests.sweep(now) + self.samples.expire(now)
        return commands + self.admission.evict(idle[:EVICTIONS_PER_SWEEP])

    def forget_switch(self, switch: int) -> None:
        self.admission.forget_switch(switch)
        self.cached_at_switch.pop(switch, None)
        self.counters.forget_switch(switch)
        self._packet_ins.pop(switch, None)

    def _average(self, rows: Ints, rate: Floats, seconds: Floats) -> None:
        """The average begins with the flow, and again at any leap that no backlog explains."""
        span = np.maximum(np.minimum(self.counters.age[rows], AVERAGING_SECONDS), seconds)
        earlier = self.average_rate[rows]
        weight = np.where(rate > CATCHING_UP * earlier, 1, seconds / span)
        self.average_rate[rows] = earlier + (rate - earlier) * weight

    def _make_window(self, measured: Measured, now: float) -> Window:
        rows, seconds = measured.rows, measured.seconds
        self.icmp_errors.attribute(now)
        dropped = self.drops.is_dropped(rows, now)
        flows = self.conversations.exchange(measured, dropped)
        last_read_at = self.table.read_at[rows]
        self.table.note_rates(rows, flows.rate, now)
        self._average(rows, flows.rate, seconds)
        self.icmp_errors.advance(rows, flows.rate, seconds, dropped, now)
        self.offered_bytes.set(
            rows, np.nan_to_num(flows.byte_rate - VLAN_TAG_BYTES * flows.rate) * ~dropped
        )
        self.surveys.read_samples(now)
        unwanted = self.conversations.assess(rows, flows, seconds, dropped)
        self.crowds.advance(
            rows, unwanted.greatest, seconds, self.drops.is_partly_stopped(rows, now)
        )

        active = slice(None) if flows.rate.all() else np.flatnonzero(flows.rate)
        return Window(
            now=now,
            switches=measured.switches,
            packet_ins=[self._packet_ins.pop(switch, 0) for switch in measured.switches],
            port_totals=measured.port_totals,
            port_gains=measured.port_gain,
            table=self.table,
            counters=self.counters,
            crowds=self.crowds,
            latest=self.latest,
            surveys=self.surveys,
            victims=self.victims,
            held_requests=self.held_requests.count,
            limited_share=self.drops.limited_share,
            served_rate=self.conversations.served_rate,
            icmp_errors=self.icmp_errors.errors,
            rows=rows[active],
            switch_place=measured.switch_place[active],
            port_slot=measured.port_slot[active],
            seconds=seconds[active],
            last_read_at=last_read_at[active],
            flows=Exchange._make(column[active] for column in flows),
            unwanted=Unwanted._make(column[active] for column in unwanted),
            is_recounted=measured.is_recounted[active],
        )
