"""When to read each switch.

Port counters are live and cheap, so they are read often. Flow counters cost the switch a
refresh, so they are read quickly only where an edge port stirs or a flow looks suspicious.
"""

import math
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from sdn_guard.commands import Command, ReadCounters, RefreshCounters
from sdn_guard.features.readings import (
    NO_PORTS,
    RX_PACKETS,
    SECONDS,
    TX_BYTES,
    TX_PACKETS,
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
PORT_READS_PER_SECOND = 1000  # of all switches together


class _Concern(IntEnum):
    """Why a switch's flows are read sooner than usual, the gravest first."""

    SUSPECT = 0
    STIR = 1
    NEW_FLOW = 2
    BUSY = 3
    NONE = 4


# The switches with one concern share this many reads a second, so that in a large network the
# lesser concerns cannot keep the controller from the graver.
_FLOW_READS_PER_SECOND = (400, 200, 160, 160, math.inf)


@dataclass
class _Schedule:
    edge_ports: set[int] = field(default_factory=set)
    ports: PortReading = NO_PORTS
    usual_rates: list[float] = field(default_factory=list)
    ports_asked_at: float = -np.inf
    flows_asked_at: float = -np.inf
    awaiting_until: float = -np.inf
    concerned_until: list[float] = field(default_factory=lambda: [-np.inf] * 4 + [np.inf])
    refreshed: bool = False

    def concern(self, now: float) -> int:
        concern = 0
        while now >= self.concerned_until[concern]:
            concern += 1
        return concern


class Poller:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._switches: dict[int, _Schedule] = {}
        self.packets_received = 0.0  # at all edge ports

    def __contains__(self, switch: int) -> bool:
        return switch in self._switches

    def add(self, switch: int) -> None:
        self._switches[switch] = _Schedule()

    def remove(self, switch: int) -> None:
        self._switches.pop(switch, None)

    def set_edge(self, switch: int, number: int, is_edge: bool) -> None:
        if schedule := self._switches.get(switch):
            (schedule.edge_ports.add if is_edge else schedule.edge_ports.discard)(number)

    def hurry(self, switch: int, now: float) -> None:
        if schedule := self._switches.get(switch):
            schedule.concerned_until[_Concern.SUSPECT] = now + HURRY_SECONDS

    def flow_added(self, switch: int, now: float) -> None:
        """On a port that is busy already, a new flood causes no stir."""
        until = self._switches[switch].concerned_until
        if now < until[_Concern.BUSY]:
            until[_Concern.NEW_FLOW] = now + HURRY_SECONDS

    def delivered_to(self, port: Port) -> float:
        """The bytes that this port has ever sent to its hosts; NaN if unknown."""
        schedule = self._switches.get(port.switch) or _Schedule()
        return float(schedule.ports.lookup(np.array([port.number]))[0, TX_BYTES])

    def replied(self, switch: int, ports: PortReading, now: float) -> None:
        schedule = self._switches[switch]
        schedule.awaiting_until = -np.inf
        gained = ports.since(schedule.ports)
        schedule.ports = ports
        if len(schedule.usual_rates) != len(gained):
            schedule.usual_rates = [0.0] * len(gained)
        until, usual = schedule.concerned_until, schedule.usual_rates
        # In plain Python, which is quicker than NumPy for the ports of one switch.
        rows = zip(ports.numbers.tolist(), gained.tolist(), ports.totals.tolist(), strict=True)
        for slot, (number, gain, total) in enumerate(rows):
            rate = _packet_rate(gain, total)
            if number in schedule.edge_ports:
                self.packets_received += gain[RX_PACKETS] if gain[RX_PACKETS] > 0 else 0
                if rate >= BUSY_PACKET_RATE:
                    until[_Concern.BUSY] = now + BUSY_SECONDS
                    if rate > 2 * usual[slot]:
                        until[_Concern.STIR] = now + HURRY_SECONDS
            usual[slot] += 0.3 * (rate - usual[slot])

    def tick(self, flow_counts: dict[int, int], now: float) -> list[Command]:
        commands: list[Command] = []
        soon = now + TICK_SECONDS / 2  # ticks are never exactly on time
        concerns = [schedule.concern(now) for schedule in self._switches.values()]
        intervals = self._intervals(concerns)
        port_interval = max(PORT_POLL_SECONDS, len(concerns) / PORT_READS_PER_SECOND)
        for (switch, schedule), concern in zip(self._switches.items(), concerns, strict=True):
            # A switch with no hosts is read only to learn that it is still there.
            is_resting = not schedule.edge_ports and now < schedule.ports_asked_at + 1
            if now < schedule.awaiting_until or is_resting:
                continue
            flows = flow_counts.get(switch, 0)
            with_flows, schedule.refreshed = schedule.refreshed, False
            if with_flows or soon >= schedule.ports_asked_at + port_interval:
                commands.append(ReadCounters(switch, with_flows))
                schedule.ports_asked_at, schedule.awaiting_until = now, now + REPLY_TIMEOUT
            due = schedule.flows_asked_at + max(intervals[concern], flows * SECONDS_PER_FLOW)
            if with_flows:
                schedule.flows_asked_at = now
            elif soon + TICK_SECONDS >= due:
                schedule.refreshed = True
                if flows and self.settings.refresh_counters:
                    commands.append(RefreshCounters(switch))
        return commands

    def _intervals(self, concerns: list[int]) -> list[float]:
        """The seconds between reads of flows, by concern."""
        settings = self.settings
        fast, idle = settings.fast_poll_seconds, settings.idle_poll_seconds
        least = 0 if settings.refresh_counters else UNREFRESHED_POLL_SECONDS
        return [
            max(wanted, least, min(concerns.count(concern) / reads, idle))
            for concern, (wanted, reads) in enumerate(
                zip(
                    (fast, fast, fast, settings.busy_poll_seconds, idle),
                    _FLOW_READS_PER_SECOND,
                    strict=True,
                )
            )
        ]


def _packet_rate(gain: list[float], total: list[float]) -> float:
    """Of a port's busier direction."""
    if math.isnan(total[RX_PACKETS] + total[SECONDS]):
        return BUSY_PACKET_RATE  # a port with no counters cannot show that it is quiet
    rate = max(gain[RX_PACKETS], gain[TX_PACKETS]) / max(gain[SECONDS], TICK_SECONDS)
    return 0.0 if math.isnan(rate) else rate
