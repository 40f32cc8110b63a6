"""When to read each switch.

Port counters are live and cheap, so they are read often. Flow counters cost the switch a
refresh, so they are read quickly only where an edge port stirs or a flow looks suspicious.
"""

from dataclasses import dataclass, field

import numpy as np

from sdn_guard.commands import Command, ReadCounters, RefreshCounters
from sdn_guard.features.readings import (
    NO_PORTS,
    RX_PACKETS,
    SECONDS,
    TX_BYTES,
    TX_PACKETS,
    Floats,
    PortReading,
)
from sdn_guard.identities import Port
from sdn_guard.settings import Settings

TICK_SECONDS = 0.025  # also the time that a switch gets between a refresh and the read
PORT_POLL_SECONDS = 0.05
UNREFRESHED_POLL_SECONDS = 1.0  # twice the life of cached counters
BUSY_SECONDS = 1.0
HURRY_SECONDS = 0.3
REPLY_TIMEOUT = 2.0
BUSY_PACKET_RATE = 150.0  # decides only how often a port's flows are read
SECONDS_PER_FLOW = 20e-6  # the refresh budget: a big table is refreshed less often


@dataclass
class _Schedule:
    edge_ports: set[int] = field(default_factory=set)
    ports: PortReading = NO_PORTS
    usual_rate: Floats = field(default_factory=lambda: np.empty(0))
    ports_asked_at: float = -np.inf
    flows_asked_at: float = -np.inf
    awaiting_until: float = -np.inf
    hurry_until: float = -np.inf
    busy_until: float = -np.inf
    refreshed: bool = False


class Poller:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._switches: dict[int, _Schedule] = {}
        self.packets_received = 0.0  # at all edge ports

    def add(self, switch: int) -> None:
        self._switches[switch] = _Schedule()

    def remove(self, switch: int) -> None:
        self._switches.pop(switch, None)

    def set_edge(self, switch: int, number: int, is_edge: bool) -> None:
        if schedule := self._switches.get(switch):
            (schedule.edge_ports.add if is_edge else schedule.edge_ports.discard)(number)

    def hurry(self, switch: int, now: float) -> None:
        if schedule := self._switches.get(switch):
            schedule.hurry_until = now + HURRY_SECONDS

    def flow_added(self, switch: int, now: float) -> None:
        """On a port that is busy already, a new flood causes no stir."""
        if now < self._switches[switch].busy_until:
            self.hurry(switch, now)

    def delivered_to(self, port: Port) -> float:
        """The bytes that this port has ever sent to its hosts; NaN if unknown."""
        schedule = self._switches.get(port.switch) or _Schedule()
        return float(schedule.ports.lookup(np.array([port.number]))[0, TX_BYTES])

    def replied(self, switch: int, ports: PortReading, now: float) -> None:
        schedule = self._switches[switch]
        schedule.awaiting_until = -np.inf
        gained = ports.since(schedule.ports)
        schedule.ports = ports
        is_edge = [number in schedule.edge_ports for number in ports.numbers.tolist()]
        self.packets_received += sum(n for n in gained[is_edge, RX_PACKETS].tolist() if n > 0)
        seconds = np.maximum(gained[:, SECONDS], TICK_SECONDS)
        rate = np.fmax(gained[:, RX_PACKETS], gained[:, TX_PACKETS]) / seconds
        # A port with no counters cannot show that it is quiet.
        rate[np.isnan(ports.totals[:, RX_PACKETS] + ports.totals[:, SECONDS])] = BUSY_PACKET_RATE
        rate = np.nan_to_num(rate)
        if len(schedule.usual_rate) != len(rate):
            schedule.usual_rate = np.zeros(len(rate))
        for slot in np.flatnonzero(rate >= BUSY_PACKET_RATE).tolist():
            if int(ports.numbers[slot]) in schedule.edge_ports:
                schedule.busy_until = now + BUSY_SECONDS
                if rate[slot] > 2 * schedule.usual_rate[slot]:
                    self.hurry(switch, now)
        schedule.usual_rate += 0.3 * (rate - schedule.usual_rate)

    def tick(self, flow_counts: dict[int, int], now: float) -> list[Command]:
        commands: list[Command] = []
        soon = now + TICK_SECONDS / 2  # ticks are never exactly on time
        for switch, schedule in self._switches.items():
            # A switch with no hosts is read only to learn that it is still there.
            is_resting = not schedule.edge_ports and now < schedule.ports_asked_at + 1
            if now < schedule.awaiting_until or is_resting:
                continue
            flows = flow_counts.get(switch, 0)
            with_flows, schedule.refreshed = schedule.refreshed, False
            if with_flows or soon >= schedule.ports_asked_at + PORT_POLL_SECONDS:
                commands.append(ReadCounters(switch, with_flows))
                schedule.ports_asked_at, schedule.awaiting_until = now, now + REPLY_TIMEOUT
            due = schedule.flows_asked_at + self._interval(schedule, flows, now)
            if with_flows:
                schedule.flows_asked_at = now
            elif soon + TICK_SECONDS >= due:
                schedule.refreshed = True
                if flows and self.settings.refresh_counters:
                    commands.append(RefreshCounters(switch))
        return commands

    def _interval(self, schedule: _Schedule, flows: int, now: float) -> float:
        if now < schedule.hurry_until:
            wanted = self.settings.fast_poll_seconds
        elif now < schedule.busy_until:
            wanted = self.settings.busy_poll_seconds
        else:
            wanted = self.settings.idle_poll_seconds
        if not self.settings.refresh_counters:
            wanted = max(wanted, UNREFRESHED_POLL_SECONDS)
        return max(wanted, flows * SECONDS_PER_FLOW)
