"""The controller without its I/O: observations and the time go in, commands come out."""

import logging
from collections.abc import Callable, Iterable, Mapping
from math import nan
from typing import Any, NamedTuple

from sdn_guard.core.arrays import Ints
from sdn_guard.core.classifier import Classifier
from sdn_guard.core.commands import (
    ClearFormerTables,
    Command,
    InstalledRules,
    ResetSwitch,
    Role,
    SetAllowed,
    SetHost,
    SetRole,
    ShowFirstFragments,
    ShutOutput,
    addressee,
)
from sdn_guard.core.configuration import Configuration
from sdn_guard.core.detection.detector import FloodDetector
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.flows.polling import Poller
from sdn_guard.core.flows.readings import FlowReading, MeterReading, PortReading
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import Packet, Port
from sdn_guard.core.mitigation.answers import Answers
from sdn_guard.core.mitigation.blocks import BlockListener, Blocks
from sdn_guard.core.mitigation.enforcer import Enforcer
from sdn_guard.core.mitigation.mitigator import Mitigator
from sdn_guard.core.mitigation.operator_commands import OperatorCommands
from sdn_guard.core.mitigation.policy import Policy
from sdn_guard.core.mitigation.rate_limits import RateLimiter
from sdn_guard.core.network.discovery import Discovery
from sdn_guard.core.network.forwarding import Forwarding
from sdn_guard.core.network.headers import Headers, read_headers
from sdn_guard.core.network.host_probes import ANSWERED_AT, BROADCAST, OUR_MAC
from sdn_guard.core.network.hosts import Hosts
from sdn_guard.core.network.lldp import PROBE_TYPES
from sdn_guard.core.network.loops import LOOP_PROBE
from sdn_guard.core.overview import Overview
from sdn_guard.core.packet_in_handler import PacketInHandler
from sdn_guard.core.stats_handler import StatsHandler, WindowListener
from sdn_guard.settings import Network, Settings

log = logging.getLogger(__name__)

# Seconds (lab): between the sweeps that end whatever has timed out.
SWEEP_SECONDS = 0.5
# Seconds (lab): the longest that a flood from a host on a link goes unseen.
UNSEEN_SECONDS = 2.0


class Listeners(NamedTuple):
    """Who is told what the core decides. None of them may wait for anything."""

    on_block: BlockListener = lambda *_: None
    on_withdrawal: Callable[[Network], None] = lambda _: None  # of a manual block
    on_window: WindowListener | None = None


_NOBODY_LISTENS = Listeners()


class Guard:
    """Wires the core together. Each method takes one event, and returns what switches must do."""

    def __init__(
        self,
        settings: Settings,
        model: Classifier,
        listeners: Listeners = _NOBODY_LISTENS,
        table: FlowTable | None = None,
    ) -> None:
        config = self._config = Configuration(settings)
        self._table = FlowTable() if table is None else table
        self._discovery = Discovery(config)
        self._forwarding = Forwarding(self._discovery, settings.forwarding == "own")
        hosts = self._hosts = Hosts(self._discovery, self._forwarding, config)
        tracker = Tracker(self._table, config, hosts, self._delivery_rate)
        self._tracker = tracker
        poller = self._poller = Poller(config, self._table.at_switch, tracker.cached_at_switch)
        self._detector = FloodDetector(model, tracker)
        self.blocks, self._policy = Blocks(config, listeners.on_block), Policy(config)
        self._answers = Answers()
        context = self._policy, tracker, hosts, self._answers, config
        self._enforcer = Enforcer(self.blocks, *context)
        self._mitigator = Mitigator(self.blocks, self._enforcer, *context)
        self._rate_limiter = RateLimiter(
            self.blocks, self._policy, tracker, poller, self._forwarding
        )
        self.operator = OperatorCommands(
            self.blocks, self._enforcer, self._policy, tracker, config, listeners.on_withdrawal
        )
        parts = tracker, hosts, poller, self._detector, self._mitigator
        self._packet_ins = PacketInHandler(
            *parts, self._enforcer, self._answers, self.operator, listeners.on_window is not None
        )
        self._stats = StatsHandler(*parts, self._rate_limiter, listeners.on_window)
        network = self._discovery, self._forwarding, hosts, poller, tracker
        defence = self._detector, self._mitigator, self.blocks, self._policy, self.operator
        self._overview = Overview(config, *network, *defence)
        self._next_sweep = 0.0
        self._showing_fragments: set[int] = set()  # the switches that we have told to
        self._allowed_in_switches = set(self._policy.allowed.networks)

    @property
    def settings(self) -> Settings:
        return self._config.settings

    def reconfigure(self, settings: Settings, model: Classifier, now: float) -> list[Command]:
        """Use other settings and another model. Flows, evidence and running blocks carry over."""
        was_observing = self.settings.mode == "observe"
        self._config.replace(settings)
        self._policy.settings_changed()
        self._detector.use(model)
        commands = self.operator.settings_changed(was_observing, now) + self.allow_list_changed()
        return commands + [c for each in self._poller.switches for c in self._set_fragments(each)]

    def allow_list_changed(self) -> list[Command]:
        switches, wanted = self._poller.switches, self._policy.allowed.networks
        changed, self._allowed_in_switches = wanted ^ self._allowed_in_switches, set(wanted)
        return [SetAllowed(switch, each, each in wanted) for switch in switches for each in changed]

    def overview(self, now: float) -> dict[str, Any]:
        return self._overview.report(now)

    def switch_connected(
        self, switch: int, ports: Iterable[int], now: float, found: InstalledRules | None = None
    ) -> list[Command]:
        found = found or InstalledRules()
        commands = self.switch_lost(switch) if switch in self._poller.switches else []
        if links := {number for number, role in found.roles.items() if role is Role.LINK}:
            self._forwarding.inherit_tree({Port(switch, n) for n in links - found.spare_links})
            self._hosts.expect_switches(now)
        # Whatever was kept of it in its absence gives way to what it says now.
        commands += [each for each in self._forget_layout([switch]) if addressee(each) != switch]
        commands += self._set_up(switch, found)
        commands += [SetAllowed(switch, each, True) for each in self._policy.allowed.networks]
        self._poller.add(switch)
        for port in (Port(switch, number) for number in ports):
            role = self._hosts.loops.role_to_restore(port, found.roles.get(port.number), now)
            commands += self._discovery.port_up(port, now, role)
            if role is Role.CLOSED:
                commands.append(ShutOutput(port, is_shut=True))
        for host, number in found.hosts.items():
            if self._discovery.role(Port(switch, number)) is Role.EDGE:
                commands += self._forwarding.learn(host, Port(switch, number))
        commands = self._follow(commands) + self._enforcer.switch_connected(switch, found, now)
        for source in [rule.sender for rule in found.blocks] + [f.source for f in found.flows]:
            commands += self.operator.see(source, now)
        return commands + self._forwarding.update()

    def switch_lost(self, switch: int) -> list[Command]:
        self._enforcer.switch_lost(switch)
        ports = self._discovery.ports_of(switch)
        commands = self._follow([SetRole(port, Role.DOWN) for port in ports])
        commands += self._forget_layout(self._discovery.switch_lost(switch))
        self._tracker.forget_switch(switch)
        self._poller.remove(switch)
        self._stats.forget_switch(switch)
        self._rate_limiter.forget_switch(switch)
        return commands

    def port_changed(self, port: Port, is_up: bool, now: float) -> list[Command]:
        if is_up:
            return self._follow(self._discovery.port_up(port, now))
        commands = self._enforcer.port_down(port) + self._hosts.loops.port_down(port)
        return commands + self._follow(self._discovery.port_down(port, now))

    def packet_in(self, port: Port, frame: bytes, is_uncounted: bool, now: float) -> list[Command]:
        headers = read_headers(frame)
        if headers is None:
            return []
        if headers.source_mac == OUR_MAC and headers.ethertype in PROBE_TYPES:
            if headers.destination_mac == BROADCAST:
                self._forwarding.parallel_links.hear(port, frame)
            return self._follow(self._discovery.hear(port, frame, now))
        if (headers.source_mac, headers.ethertype) == (OUR_MAC, LOOP_PROBE):
            return self._hear_loop_probe(port, frame, now)
        if self._discovery.role(port) is not Role.EDGE:
            return []
        self._tracker.count_packet_in(port.switch)
        commands = self._follow(self._hosts.hear(port, headers, now))
        if headers.destination_mac[0] & 1:
            commands += self._hosts.loops.see_group_frame(port, frame, headers.vlan_tag, now)
        self._tracker.icmp_errors.see(headers, port, now)
        if headers.refused and self._hosts.may_be_at(headers.source_mac, headers.vlan, port):
            self._enforcer.trickle.see_error(headers.refused, headers.refused_port)
        if headers.destination_mac not in ANSWERED_AT:
            commands += self._packet_ins.handle(
                headers.flow_at(port), headers, frame, is_uncounted, now
            )
        return commands

    def packet_ins_shed(self, port: Port, now: float) -> None:
        """More packet-ins came from this port than we had time to look at."""
        self._tracker.admission.note_rush(port, now)

    def answer_seen(self, port: Port, frame: bytes, now: float) -> None:
        """One of the few SYN-ACKs that every port sends us, to show which services are up."""
        if headers := read_headers(frame):
            self._answers.see(self._packet_of(port, headers, frame, now), now)

    def packet_stopped(self, serial: int, port: Port, frame: bytes, now: float) -> list[Command]:
        """One of the few packets that a block sends us in place of dropping them."""
        if not ((block := self.blocks.by_serial.get(serial)) and (headers := read_headers(frame))):
            return []
        # A spoofed MAC address must not be learnt from the trickle either.
        commands = self._follow(self._hosts.check_sender(port, headers, now) or [])
        packet = self._packet_of(port, headers, frame, now)
        return commands + self._enforcer.packet_stopped(block, packet, frame, now)

    def counters_read(
        self,
        switch: int,
        ports: PortReading,
        flows: FlowReading | None,
        now: float,
        meters: MeterReading | None = None,
    ) -> list[Command]:
        commands = self._poller.replied(switch, ports, now)
        commands += self._stats.handle_meters(switch, ports, meters, now) if meters else []
        commands += self._audit_links(switch, ports, now)
        if flows is not None:
            self._poller.flows_replied(switch, now)
            self._stats.keep_flows(switch, flows, ports)
        return commands if self._poller.awaits_flows() else commands + self._stats.handle_flows(now)

    def conversations_shown(self, rows: Ints) -> None:
        """The packets of these flows show that they are answered, though no answer is seen."""
        self._tracker.conversations.establish(rows)

    def block_answered(self, serial: int, refusal: str | None, is_full: bool = False) -> None:
        self._enforcer.block_answered(serial, refusal, is_full)

    def drops_read(self, by_serial: Mapping[int, int], now: float) -> None:
        self.blocks.count_drops(by_serial, now)

    def no_room_to_count(self, switch: int, handle: int, now: float) -> list[Command]:
        return self._tracker.admission.entry_refused(switch, handle, now)

    def meters_refused(self, switch: int) -> None:
        self._poller.note_no_meters(switch)

    def tick(self, now: float) -> list[Command]:
        commands = self._stats.handle_flows(now)  # a slow switch holds up the others no longer
        commands += self._follow(self._discovery.tick(now) + self._hosts.tick(now))
        commands += self._forwarding.tick()
        self._policy.note_storm(self._hosts.loops.has_storm)
        if now >= self._next_sweep:
            self._next_sweep = now + SWEEP_SECONDS
            self._rate_limiter.expire(now)
            if now > self._hosts.settling_until:
                self._forwarding.drop_inherited_tree()
            for part in (self.operator, self._enforcer, self._mitigator, self._tracker):
                commands += part.sweep(now)
            commands += self.allow_list_changed()  # an entry's time may be up
        return commands + self.blocks.read_drops(now) + self._poller.tick(now)

    def _delivery_rate(self, mac: bytes) -> float:
        """The bytes a second that this host's port has lately sent; NaN if unknown."""
        home = self._forwarding.location(mac)
        return self._poller.sending_rates(home.switch).get(home.number, nan) if home else nan

    def _set_up(self, switch: int, found: InstalledRules) -> list[Command]:
        forwarding = self.settings.forwarding
        if forwarding == "auto":
            who = (
                "its own rules" if found.forwards_by_itself else "us, since it has no rules that do"
            )
            log.info("switch %d is forwarded by %s", switch, who)
            forwarding = 0 if found.forwards_by_itself else forwarding
        self._forwarding.add_switch(switch, forwards_by_itself=forwarding not in ("auto", "own"))
        clearing = [ClearFormerTables(switch, found.former_ports)] if found.former_ports else []
        return [*self._set_fragments(switch), ResetSwitch(switch, forwarding), *clearing]

    def _set_fragments(self, switch: int) -> list[Command]:
        """It changes what a switch's own rules match, which `observe` must not."""
        if self.settings.mode != "observe" or self._forwarding.forwards_for(switch):
            self._showing_fragments.add(switch)
            return [ShowFirstFragments(switch)]
        if switch not in self._showing_fragments:
            return []
        self._showing_fragments.remove(switch)
        return [ShowFirstFragments(switch, is_on=False)]

    def _audit_links(self, switch: int, ports: PortReading, now: float) -> list[Command]:
        """A stranger on a link has gone uncounted, so the answers to it looked like a flood."""
        commands = self._discovery.audit(switch, ports.by_port(), now)
        if not any(isinstance(each, SetRole) for each in commands):
            return commands
        for block in self.blocks.against_floods():
            if block.alert and not block.is_manual and now - block.since < UNSEEN_SECONDS:
                commands += self._enforcer.lift(block, "as it may have answered a host on a link")
        return self._follow(commands)

    def _hear_loop_probe(self, port: Port, frame: bytes, now: float) -> list[Command]:
        commands = self._hosts.loops.hear(port, frame, now)
        if SetRole(port, Role.CLOSED) in commands:
            commands += self._hosts.search_elsewhere(port, now)
        return self._follow(commands) + self._forwarding.update()

    def _forget_layout(self, switches: list[int]) -> list[Command]:
        for switch in switches:
            self._discovery.forget_switch(switch)
        commands = self._forwarding.update()
        for switch in switches:
            self._forwarding.forget_switch(switch)
        return commands

    def _packet_of(self, port: Port, headers: Headers, frame: bytes, now: float) -> Packet:
        return self._packet_ins.packet_of(headers.flow_at(port), headers, frame, now)

    def _follow(self, commands: list[Command]) -> list[Command]:
        """Keep counting in step with the network: flows are counted at edge ports only."""
        forgotten: list[Command] = []
        for command in commands:
            if isinstance(command, SetHost) and command.known:
                self._table.note_located(command.host.mac)
            elif isinstance(command, SetRole):
                self._poller.set_edge(*command.port, is_edge=command.role is Role.EDGE)
                if command.role not in (Role.EDGE, Role.PROBING):
                    self._hosts.forget(command.port)
                    forgotten += self._tracker.admission.forget_port(command.port)
        return commands + forgotten
