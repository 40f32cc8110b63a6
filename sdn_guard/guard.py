"""The controller without its I/O: observations and the time go in, commands come out."""

from collections.abc import Callable, Iterable

from sdn_guard.commands import Command, ResetSwitch, Role, SetRole
from sdn_guard.detectors.model_file import Model
from sdn_guard.features.flow_table import FlowTable
from sdn_guard.features.readings import FlowReading, PortReading
from sdn_guard.features.tracker import Tracker
from sdn_guard.features.window import Window
from sdn_guard.identities import Flow, Port
from sdn_guard.network.discovery import Discovery
from sdn_guard.network.forwarding import Forwarding
from sdn_guard.network.headers import read_headers
from sdn_guard.network.probes import LLDP
from sdn_guard.polling import Poller
from sdn_guard.response.blocks import Blocks
from sdn_guard.response.judge import Judge
from sdn_guard.settings import Settings

SWEEP_SECONDS = 0.5


class Guard:
    def __init__(
        self,
        settings: Settings,
        model: Model,
        record: Callable[[Window], None] | None = None,
        table: FlowTable | None = None,
    ) -> None:
        self._table = table or FlowTable()
        self._record = record
        self._discovery = Discovery()
        self._forwarding = Forwarding(self._discovery)
        self._tracker = Tracker(self._table, settings.slowest_poll)
        self._poller = Poller(settings)
        self._judge = Judge(model, self._table.limit)
        self._blocks = Blocks(settings)
        self._next_sweep = 0.0

    def switch_connected(self, switch: int, ports: Iterable[int], now: float) -> list[Command]:
        commands = [*self.switch_lost(switch), ResetSwitch(switch)]
        self._poller.add(switch)
        for number in ports:
            commands += self._discovery.port_up(Port(switch, number), now)
        return self._follow_roles(commands) + self._blocks.restore(switch, now)

    def switch_lost(self, switch: int) -> list[Command]:
        commands: list[Command] = []
        for port in self._discovery.roles():
            if port.switch == switch:
                commands += self._discovery.port_down(port)
        commands = self._follow_roles(commands)
        self._forwarding.forget_switch(switch)
        self._tracker.forget_switch(switch)
        self._poller.remove(switch)
        return commands

    def port_changed(self, port: Port, is_up: bool, now: float) -> list[Command]:
        discovery = self._discovery
        return self._follow_roles(
            discovery.port_up(port, now) if is_up else discovery.port_down(port)
        )

    def packet_in(self, port: Port, frame: bytes, is_uncounted: bool, now: float) -> list[Command]:
        headers = read_headers(frame)
        if headers is None:
            return []
        if headers.ethertype == LLDP:
            return self._follow_roles(self._discovery.hear(port, frame, now))
        if self._discovery.role(port) is not Role.EDGE:
            return []
        self._tracker.count_packet_in(port.switch)
        if headers.refused and self._forwarding.location(headers.source_mac) in (port, None):
            self._tracker.refusals.report(headers.refused, port, headers.source_mac, now)
        commands = self._forwarding.learn(headers.source_mac, port)
        if headers.direction and is_uncounted:
            counting = self._tracker.see(
                Flow(port, headers.direction), headers.source_mac, headers.destination_mac, now
            )
            if counting:
                self._poller.flow_added(port.switch, now)
            commands += counting
        return commands

    def counters_read(
        self, switch: int, ports: PortReading, flows: FlowReading | None, now: float
    ) -> list[Command]:
        self._poller.replied(switch, ports, now)
        if flows is None:
            return []
        window = self._tracker.observe(switch, flows, ports, now)
        if self._record:
            self._record(window)
        if not len(window):
            return []
        verdict = self._judge.judge(window)
        for watched in verdict.watch:
            self._poller.hurry(watched, now)
        commands: list[Command] = []
        for conviction in verdict.convictions:
            commands += self._blocks.convict(conviction, now)
            if block := self._blocks.in_force(conviction.flow.source):
                self._tracker.mark_dropped(conviction.flow.source, block.since, block.until)
        return commands

    def block_answered(self, serial: int, refusal: str | None) -> None:
        if refusal is None:
            self._blocks.confirm(serial)
        elif source := self._blocks.refuse(serial, refusal):
            self._tracker.mark_dropped(source, 0, 0)

    def tick(self, now: float) -> list[Command]:
        commands = self._follow_roles(self._discovery.tick(now)) + self._forwarding.update()
        if now >= self._next_sweep:
            self._next_sweep = now + SWEEP_SECONDS
            self._blocks.expire(now)
            commands += self._tracker.expire(now)
        return commands + self._poller.tick(self._table.at_switch, now)

    def _follow_roles(self, commands: list[Command]) -> list[Command]:
        """Flows are counted at edge ports only."""
        forgotten: list[Command] = []
        for command in commands:
            if isinstance(command, SetRole):
                self._poller.set_edge(*command.port, is_edge=command.role is Role.EDGE)
                if command.role in (Role.LINK, Role.DOWN):
                    forgotten += self._tracker.forget_port(command.port)
        return commands + forgotten
