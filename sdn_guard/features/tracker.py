"""Follows flows from their first packet to their expiry, and makes a Window of each poll."""

from collections import Counter as Tally
from collections import defaultdict

from sdn_guard.commands import Command
from sdn_guard.features.admission import Admission
from sdn_guard.features.flow_table import FlowTable
from sdn_guard.features.history import make_window
from sdn_guard.features.rates import RateMeter
from sdn_guard.features.readings import FlowReading, PortReading
from sdn_guard.features.refusals import Refusals
from sdn_guard.features.window import Window
from sdn_guard.settings import Settings

IDLE_SECONDS = 30.0
EVICTIONS_PER_SWEEP = 1000  # more would hold up the polls


class Tracker:
    def __init__(self, table: FlowTable, settings: Settings) -> None:
        self.table = table
        self.admission = Admission(table, settings)
        self.refusals = Refusals(table)
        self._meters: defaultdict[int, RateMeter] = defaultdict(lambda: RateMeter(table))
        self._packet_ins: Tally[int] = Tally()

    def count_packet_in(self, switch: int) -> None:
        self._packet_ins[switch] += 1

    def locate_receiver(self, mac: bytes) -> None:
        self.table.receiver_is_flooded[self.table.receivers.number((mac,))] = False

    def observe(self, switch: int, flows: FlowReading, ports: PortReading, now: float) -> Window:
        self.refusals.attribute(now)
        meter = self._meters[switch]
        packet_ins = self._packet_ins.pop(switch, 0)
        return make_window(self.table, meter.measure(flows, ports), switch, packet_ins, now)

    def sweep(self, now: float) -> list[Command]:
        self.admission.sweep(now)
        table, rows = self.table, self.table.live_rows()
        idle_seconds = max(IDLE_SECONDS, 3 * self.admission.settings.slowest_poll)
        idle = rows[now - table.active_at[rows] > idle_seconds]
        return self.admission.evict(idle[:EVICTIONS_PER_SWEEP])

    def forget_switch(self, switch: int) -> None:
        self.admission.forget_switch(switch)
        self._meters.pop(switch, None)
        self._packet_ins.pop(switch, None)
