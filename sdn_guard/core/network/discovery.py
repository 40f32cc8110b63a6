"""Tell edge ports from inter-switch links.

A port that comes up stays closed while it is probed, so a loop never opens by accident: of a
link's two ends, the one that appears last finds the other before it forwards anything.
A link's traffic is not counted, so two ports are trusted as one only while they hear each other,
and nobody else. One that stops answering stays a link: a flood can crowd out probes, and must not
turn a trunk into an edge port, where transit traffic would be counted.
"""

import heapq
import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import networkx as nx

from sdn_guard.core.commands import Command, Role, SendFrame, SetRole
from sdn_guard.core.configuration import Configuration
from sdn_guard.core.identities import Port
from sdn_guard.core.network.link_audit import Audit, Totals
from sdn_guard.core.network.lldp import LldpProbes, as_broadcast, is_link_probe

log = logging.getLogger(__name__)

# Probes (lab): a port from which none of these arrives anywhere is an edge port.
PROBES_BEFORE_OPENING = 4
# Seconds (lab): between a port's probes, by its role; and for any other role.
PROBE_SECONDS, SLOWEST_PROBE_SECONDS = {Role.PROBING: 0.05, Role.LINK: 0.35}, 3.0
# Probes/s (lab): a network that would need more, to its open ports, is probed more slowly.
MOST_PROBES_PER_SECOND = 1500
# Seconds (lab): a link that loses three probes in a row is avoided.
SILENT_AFTER_SECONDS = 1.2
# Seconds (lab): a port that has been heard within this time is one of those behind another.
HEARD_SECONDS = 2 * SLOWEST_PROBE_SECONDS + 1
# Seconds (Open vSwitch): after a restart, switches take up to 8 s to reconnect, and may fail once.
RECONNECTION_SECONDS = 20.0
# Seconds (lab): a link on which somebody else has sent is not trusted for this long.
DISTRUST_SECONDS = 600.0

Link = tuple[Port, Port]


@dataclass
class _PortState:
    role: Role
    next_probe: float
    probes_sent: int = 0
    heard: dict[Port, float] = field(default_factory=dict)  # whose probes have come, and when
    peer: Port | None = None  # it has heard this port, and been heard there
    heard_at: float = 0.0  # from its peer
    patience: float = RECONNECTION_SECONDS  # how long it stays a link with no far end
    distrusted_until: float = -math.inf
    silent: bool = False
    wakes_at: float = 0.0


class Discovery:
    """Probes each port with LLDP, and keeps its Role and the port at its far end."""

    def __init__(self, config: Configuration) -> None:
        self._config, self.probes = config, LldpProbes()
        self._ports: dict[Port, _PortState] = {}
        self._agenda: list[tuple[float, Port]] = []  # a heap, with some outdated entries
        self._absent: set[int] = set()  # switches that may forward, but are not connected
        self._audits: dict[int, dict[int, Audit]] = {}  # of what each port with a peer receives
        self._stretch, self._stretched_for = 1.0, 0  # of the times above; and for which version
        self.version = 0  # grows whenever roles or links change

    @property
    def port_count(self) -> int:
        return len(self._ports)

    def role(self, port: Port) -> Role:
        state = self._ports.get(port)
        return state.role if state else Role.DOWN

    def roles(self) -> dict[Port, Role]:
        return {port: state.role for port, state in self._ports.items()}

    def links(self) -> dict[Link, bool]:
        """Each link whose two ends are up, and whether it has fallen silent either way."""
        return {
            (port, state.peer): state.silent or far.silent
            for port, state in self._ports.items()
            if state.role is Role.LINK and state.peer and port < state.peer
            if (far := self._far_end(port))
        }

    def is_connected(self, switch: int) -> bool:
        return switch not in self._absent

    def ports_of(self, switch: int) -> list[Port]:
        return [port for port in self._ports if port.switch == switch]

    def switch_lost(self, switch: int) -> list[int]:
        """Its rules go on forwarding, so its links are kept while they lead to a connected switch.

        Gives the absent switches that none leads to any more.
        """
        self._absent.add(switch)
        for port in self.ports_of(switch):
            self._ports[port].silent = False
        graph = nx.Graph((near.switch, far.switch) for near, far in self.links())
        graph.add_nodes_from(self._absent)
        parts = nx.connected_components(graph)
        return [each for part in parts if part <= self._absent for each in part]

    def forget_switch(self, switch: int) -> None:
        self._absent.discard(switch)
        for port in self.ports_of(switch):
            self._remove(port)
        self._audits.pop(switch, None)

    def port_up(self, port: Port, now: float, known_as: Role | None = None) -> list[Command]:
        """A role that the switch still holds from before a reconnection spares the wait."""
        if port in self._ports:
            return []
        state = self._ports[port] = _PortState(Role.PROBING, next_probe=now, heard_at=now)
        self._wake(port, now)
        self.version += 1
        if known_as is Role.LINK and self._objection(port, now):
            known_as = Role.EDGE
        state.role = known_as or Role.PROBING
        return [SetRole(port, role) for role in dict.fromkeys((Role.PROBING, state.role))]

    def port_down(self, port: Port, now: float) -> list[Command]:
        """If its far end stays up, something else lay between them."""
        if port not in self._ports:
            return []
        if far := self._far_end(port):
            far.patience = now - far.heard_at + SILENT_AFTER_SECONDS
        self._remove(port)
        return [SetRole(port, Role.DOWN)]

    def assign(self, port: Port, role: Role, why: str) -> list[Command]:
        """Change a port's role, and log that."""
        state = self._ports[port]
        if state.role is role:
            return []
        level = logging.DEBUG if state.role is Role.PROBING else logging.WARNING
        log.log(logging.INFO if role is Role.LINK else level, "%s is %s: %s", port, role.value, why)
        state.role = role
        self.version += 1
        return [SetRole(port, role)]

    def hear(self, port: Port, frame: bytes, now: float) -> list[Command]:
        origin = self.probes.origin(frame)
        if origin is None or origin == port or not {port, origin} <= self._ports.keys():
            return []
        if not is_link_probe(frame):
            for end in filter(self._leads_to_absent_switch, (port, origin)):
                self._note_alive(end, now)
            return []
        state, far, commands = self._ports[port], self._ports[origin], list[Command]()
        state.heard = {each: state.heard[each] for each in self._heard_at(port, now)}
        is_news, state.heard[origin] = origin not in state.heard, now
        is_paired = (state.peer, far.peer) == (origin, port)
        if is_news:
            commands.append(self._probe(port))
        elif not is_paired and far.role in PROBE_SECONDS:  # that answer may have been lost
            state.next_probe = now
            self._wake(port, now)
        if not is_paired and port in self._heard_at(origin, now):
            self._pair(port, origin, now)
        if state.peer == origin:
            self._note_alive(port, now)
        return commands + self._review(port, now)

    def audit(
        self, switch: int, ports: Iterable[tuple[int, Totals, Totals]], now: float
    ) -> list[Command]:
        """Hold what a switch's links have received and sent against their far ends."""
        if not (audits := self._audits.get(switch)):
            return []
        commands: list[Command] = []
        for number, received, sent in ports:
            if number in audits and self._far_end(port := Port(switch, number)):
                state = self._ports[port]
                assert state.peer
                audits[number].read_receiver(received)
                outward = self._audits[state.peer.switch][state.peer.number]
                if outward.read_sender(sent):
                    state.distrusted_until = now + DISTRUST_SECONDS
                    commands += self._review(port, now)
                elif state.role is Role.LINK and outward.awaits_a_packet:
                    commands.append(self._probe(port))
        return commands

    def tick(self, now: float) -> list[Command]:
        commands: list[Command] = []
        if self._stretched_for != self.version:
            roles = (state.role for state in self._ports.values() if state.role is not Role.PROBING)
            needed = sum(1 / PROBE_SECONDS.get(role, SLOWEST_PROBE_SECONDS) for role in roles)
            self._stretch = max(needed / MOST_PROBES_PER_SECOND, 1)
            self._stretched_for = self.version
        while self._agenda and self._agenda[0][0] <= now:
            moment, port = heapq.heappop(self._agenda)
            state = self._ports.get(port)
            if state and state.wakes_at == moment and port.switch not in self._absent:
                commands += self._attend(port, state, now)
        return commands

    def _remove(self, port: Port) -> None:
        if far := self._far_end(port):
            far.heard.pop(port, None)
        del self._ports[port]
        self._audits.get(port.switch, {}).pop(port.number, None)
        self.probes.forget(port)
        self.version += 1

    def _far_end(self, port: Port) -> _PortState | None:
        peer = self._ports[port].peer
        far = self._ports.get(peer) if peer else None
        return far if far and far.peer == port else None

    def _heard_at(self, port: Port, now: float) -> list[Port]:
        heard = self._ports[port].heard.items()
        since = now - HEARD_SECONDS * self._stretch
        return [each for each, time in heard if time > since and each in self._ports]

    def _leads_to_absent_switch(self, port: Port) -> bool:
        peer = self._ports[port].peer
        return peer is not None and peer.switch in self._absent

    def _pair(self, port: Port, other: Port, now: float) -> None:
        for near, far in ((port, other), (other, port)):
            state = self._ports[near]
            state.peer, state.heard_at, state.next_probe = far, now, now
            state.patience = RECONNECTION_SECONDS
            self._audits.setdefault(near.switch, {})[near.number] = Audit()
            self._wake(near, now)
        self.version += 1

    def _objection(self, port: Port, now: float) -> str | None:
        """Why this port cannot be one end of a link."""
        if port in self._config.settings.uplink_ports:
            return f"uplink_ports names {port}"
        if self.role(port) in (Role.CLOSED, Role.OPEN_LOOP):
            return f"{port} is on a loop"
        if now < self._ports[port].distrusted_until:
            return f"somebody else sends on the link from {port}"
        return f"{port} leads to several switches" if len(self._heard_at(port, now)) > 1 else None

    def _review(self, port: Port, now: float) -> list[Command]:
        """Make a link of a port and its peer, or take that back."""
        peer = self._ports[port].peer
        if not (peer and self._far_end(port)):
            return []
        commands: list[Command] = []
        objection = self._objection(port, now) or self._objection(peer, now)
        for near, far in ((port, peer), (peer, port)):
            if not objection:
                commands += self.assign(near, Role.LINK, f"it leads to {far}")
            elif self.role(near) is Role.LINK:
                commands += self.assign(near, Role.EDGE, objection)
        return commands

    def _note_alive(self, port: Port, now: float) -> None:
        self._ports[port].heard_at = now
        if self._ports[port].silent:
            self._wake(port, now)

    def _attend(self, port: Port, state: _PortState, now: float) -> list[Command]:
        commands: list[Command] = []
        if self._leads_to_absent_switch(port):  # which may be back at any time
            state.patience = now - state.heard_at + RECONNECTION_SECONDS
        has_waited = state.role is Role.LINK and now >= state.heard_at + state.patience
        if has_waited and not self._far_end(port):
            commands += self.assign(port, Role.EDGE, "no switch of ours is at its far end")
        longest = SILENT_AFTER_SECONDS * self._stretch if state.role is Role.LINK else math.inf
        silent_from = state.heard_at + longest
        if state.silent != (now >= silent_from):
            state.silent = not state.silent
            self.version += 1
        if now >= state.next_probe:
            if state.role is Role.PROBING and state.probes_sent >= PROBES_BEFORE_OPENING:
                commands += self.assign(port, Role.EDGE, "it has come up, and is no link")
            commands.append(self._probe(port))
            state.probes_sent += 1
            stretch = 1 if state.role is Role.PROBING else self._stretch
            state.next_probe = now + PROBE_SECONDS.get(state.role, SLOWEST_PROBE_SECONDS) * stretch
        self._wake(port, min(state.next_probe, math.inf if state.silent else silent_from))
        return commands

    def _probe(self, port: Port) -> Command:
        frame = self.probes.frame(port)
        if self._leads_to_absent_switch(port):  # which cannot tell us what it receives
            frame = as_broadcast(frame)
        return SendFrame(port.switch, (port.number,), frame, recurs=True)

    def _wake(self, port: Port, moment: float) -> None:
        self._ports[port].wakes_at = moment
        heapq.heappush(self._agenda, (moment, port))
