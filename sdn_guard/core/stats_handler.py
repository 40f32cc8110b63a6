"""What becomes of a switch's counters: they are made into windows, judged, and acted on."""

from collections.abc import Callable

import numpy as np

from sdn_guard.core.commands import Command
from sdn_guard.core.detection.detector import FloodDetector, Verdict
from sdn_guard.core.detection.suppression import is_suppressed
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.polling import Poller
from sdn_guard.core.flows.port_traffic import BUSY_PACKET_RATE
from sdn_guard.core.flows.readings import Bools, FlowReading, MeterReading, PortReading
from sdn_guard.core.mitigation.mitigator import Mitigator
from sdn_guard.core.mitigation.rate_limits import RateLimiter
from sdn_guard.core.network.hosts import Hosts

Record = Callable[[Window, Bools], None]  # a window, and which of its flows are excused


class StatsHandler:
    def __init__(
        self,
        tracker: Tracker,
        hosts: Hosts,
        poller: Poller,
        judge: FloodDetector,
        mitigator: Mitigator,
        throttles: RateLimiter,
        record: Record | None,
    ) -> None:
        self._tracker, self._table, self._hosts, self._poller = (
            tracker,
            tracker.table,
            hosts,
            poller,
        )
        self._judge, self._mitigator, self._throttles = judge, mitigator, throttles
        self.record = record
        self._unjudged: dict[int, tuple[FlowReading, PortReading]] = {}

    def forget_switch(self, switch: int) -> None:
        self._unjudged.pop(switch, None)

    def keep_flows(self, switch: int, flows: FlowReading, ports: PortReading) -> None:
        """Switches that were asked together are judged together, at little more than one costs."""
        self._unjudged[switch] = flows, ports

    def judge_flows(self, now: float) -> list[Command]:
        if not self._unjudged:
            return []
        readings, self._unjudged = self._unjudged, {}
        window = self._tracker.observe(readings, now)
        verdict = self._verdict(window, read_again=self._poller.hurry)
        return (self._throttles.review(window) if window else []) + self._act(verdict, now)

    def judge_meters(
        self, switch: int, ports: PortReading, meters: MeterReading, now: float
    ) -> list[Command]:
        if not (window := self._tracker.observe_meters(switch, ports, meters, now)):
            return []
        verdict = self._verdict(window, read_again=self._poller.put_off_flows)
        self._table.was_judged_live[verdict.suspects] = True
        return self._act(verdict, now)

    def _verdict(self, window: Window, read_again: Callable[[int, float], None]) -> Verdict:
        if self.record:
            self.record(
                window, is_suppressed(window, np.arange(len(window)), self._tracker.admission)
            )
        if not window:
            return Verdict([], [], set())
        verdict = self._judge.judge(window, self._mitigator.spares)
        unconfirmed = np.flatnonzero(window.unconfirmed_rate >= BUSY_PACKET_RATE)
        for switch in verdict.watch | window.switches_of(window.unblocked(unconfirmed)):
            read_again(switch, window.now)
        return verdict

    def _act(self, verdict: Verdict, now: float) -> list[Command]:
        table, commands = self._table, []
        for row in verdict.suspects:
            if table.receiver_is_flooded[table.receiver[row]]:
                address = table.flows.key(row).direction.destination
                commands += self._hosts.search(table.receiver_of(row), address, None, now)
        return commands + self._mitigator.respond(verdict, now)
