"""Follows flows from their first packet to their expiry, and makes a Window of each poll."""

from collections import Counter as Tally

import numpy as np

from sdn_guard.core.commands import Command
from sdn_guard.core.features.history import make_window
from sdn_guard.core.features.icmp_errors import IcmpErrors
from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.admission import Admission
from sdn_guard.core.flows.meter_counts import MeterCounts
from sdn_guard.core.flows.rates import RateMeter
from sdn_guard.core.flows.readings import MeterReading, PortReading, Readings
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.settings import Settings

IDLE_SECONDS = 30.0
CACHED_SECONDS = 10.0  # how long Open vSwitch keeps an idle flow in its datapath
EVICTIONS_PER_SWEEP = 1000  # more would hold up the polls


class Tracker:
    def __init__(self, table: FlowTable, settings: Settings) -> None:
        self.table = table
        self.admission = Admission(table, settings)
        self.icmp_errors = IcmpErrors(table)
        self.meter_counts = MeterCounts(table)
        self._meter = RateMeter(table)
        self._packet_ins: Tally[int] = Tally()
        self.cached_at_switch: dict[int, int] = {}

    def count_packet_in(self, switch: int) -> None:
        self._packet_ins[switch] += 1

    def locate_receiver(self, mac: bytes) -> None:
        self.table.receiver_is_flooded[self.table.receivers.number((mac,))] = False

    def observe(self, readings: Readings, now: float) -> Window:
        self.icmp_errors.attribute(now)
        table, measured = self.table, self._meter.measure(readings)
        switches = measured.switches
        window = make_window(table, measured, [self._packet_ins.pop(s, 0) for s in switches], now)
        is_idle = table.active_at[measured.rows] < now - CACHED_SECONDS
        idle = np.bincount(measured.switch_place[is_idle], minlength=len(switches)).tolist()
        for switch, count in zip(switches, idle, strict=True):
            self.cached_at_switch[switch] = table.at_switch[switch] - count
        return window

    def observe_meters(
        self, switch: int, ports: PortReading, meters: MeterReading, now: float
    ) -> Window | None:
        shortest = 0.75 * self.admission.settings.fast_poll_seconds  # replies do not come in step
        if not (measured := self.meter_counts.measure(switch, ports, meters, shortest, now)):
            return None
        self.icmp_errors.attribute(now)
        return make_window(self.table, measured, [self._packet_ins.pop(switch, 0)], now)

    def sweep(self, now: float) -> list[Command]:
        self.meter_counts.sweep(now)
        self.admission.sweep(now)
        table, rows = self.table, self.table.live_rows()
        idle_seconds = max(IDLE_SECONDS, 3 * self.admission.settings.slowest_poll)
        idle = rows[now - table.active_at[rows] > idle_seconds]
        return self.admission.evict(idle[:EVICTIONS_PER_SWEEP])

    def forget_switch(self, switch: int) -> None:
        self.admission.forget_switch(switch)
        self.cached_at_switch.pop(switch, None)
        self._meter.forget_switch(switch)
        self._packet_ins.pop(switch, None)
