"""Follows flows from their first packet to their expiry, and makes a Window of each poll."""

import logging
from collections import Counter as Tally

from sdn_guard.commands import Command, CountFlow, ForgetFlow
from sdn_guard.features.flow_table import FlowTable
from sdn_guard.features.history import make_window
from sdn_guard.features.numbering import NOBODY
from sdn_guard.features.rates import RateMeter
from sdn_guard.features.readings import FlowReading, Ints, PortReading
from sdn_guard.features.refusals import Refusals
from sdn_guard.features.window import Window
from sdn_guard.identities import Flow, Port, Source

log = logging.getLogger(__name__)

IDLE_SECONDS = 30.0
REINSTALL_AFTER_SECONDS = 2.0
DRAIN_SECONDS = 0.5  # replies to a flood go on for a moment after its block


class Tracker:
    def __init__(self, table: FlowTable, slowest_poll: float) -> None:
        self._idle_seconds = max(IDLE_SECONDS, 3 * slowest_poll)
        self.table = table
        self._meters: dict[int, RateMeter] = {}
        self._packet_ins: Tally[int] = Tally()
        self.refusals = Refusals(table)
        self._full_ports: set[Port] = set()

    def count_packet_in(self, switch: int) -> None:
        self._packet_ins[switch] += 1

    def see(self, flow: Flow, sender_mac: bytes, receiver_mac: bytes, now: float) -> list[Command]:
        """A packet of this flow matched no count entry."""
        table = self.table
        row = table.flows.number(flow)
        if row == NOBODY:
            row = table.add(flow, sender_mac, receiver_mac, now)
            if row == NOBODY:
                self._report_full(flow.port)
                return []
        elif now - table.installed_at[row] < REINSTALL_AFTER_SECONDS:
            return []
        table.installed_at[row] = now
        return [CountFlow(flow, int(table.ticket[row]))]

    def mark_dropped(self, source: Source, since: float, until: float) -> None:
        if number := self.table.sources.number(source):
            self.table.dropped_from[number] = since + DRAIN_SECONDS
            self.table.dropped_until[number] = until

    def observe(self, switch: int, flows: FlowReading, ports: PortReading, now: float) -> Window:
        self.refusals.attribute(now)
        meter = self._meters.setdefault(switch, RateMeter(self.table))
        packet_ins = self._packet_ins.pop(switch, 0)
        return make_window(self.table, meter.measure(flows, ports), switch, packet_ins, now)

    def expire(self, now: float) -> list[Command]:
        self.table.forget_uncounted(now)
        rows = self.table.live_rows()
        return self._forget(rows[now - self.table.active_at[rows] > self._idle_seconds])

    def forget_port(self, port: Port) -> list[Command]:
        self._full_ports.discard(port)
        if not self.table.at_switch[port.switch]:
            return []
        rows = self.table.live_rows()
        here = (self.table.switch[rows] == port.switch) & (self.table.port[rows] == port.number)
        return self._forget(rows[here])

    def forget_switch(self, switch: int) -> None:
        self._meters.pop(switch, None)
        self._packet_ins.pop(switch, None)

    def _forget(self, rows: Ints) -> list[Command]:
        commands: list[Command] = []
        for row in rows.tolist():
            commands.append(ForgetFlow(int(self.table.switch[row]), int(self.table.ticket[row])))
            self.table.remove(row)
        return commands

    def _report_full(self, port: Port) -> None:
        if port not in self._full_ports:
            self._full_ports.add(port)
            log.warning("%s has too many flows: new ones are forwarded but not judged", port)
