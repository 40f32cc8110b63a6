"""When to read each switch.

Port counters are live and cheap, so they are read often. Flow counters cost the switch a
refresh, so they are read quickly only where an edge port stirs or a flow looks suspicious.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from sdn_guard.core.commands import Command, ReadCounters, RefreshCounters
from sdn_guard.core.flows.port_traffic import PortTraffic
from sdn_guard.core.flows.readings import PortReading
from sdn_guard.core.identities import Port
from sdn_guard.settings import Settings

TICK_SECONDS = 0.025  # also the least time that a switch gets between a refresh and the read
PORT_POLL_SECONDS = 0.05
UNREFRESHED_POLL_SECONDS = 1.0  # twice the life of cached counters
BUSY_SECONDS = 1.0
HURRY_SECONDS = 0.3
REPLY_TIMEOUT = 2.0
# To refresh, a loaded switch takes the first of these over each flow that it has cached, and a
# reading made meanwhile is part old and part new. To send a flow's entries, it takes the second.
SECONDS_PER_CACHED_FLOW, SECONDS_PER_FLOW = 15e-6, 5e-6

# Why a switch's flows are read sooner than usual, the gravest first.
SUSPECT, STIR, NEW_FLOW, BUSY, IDLE = range(5)
# The switches with one concern share this many reads a second, so that in a large network the
# lesser concerns cannot keep the controller from the graver.
FLOW_READS_PER_SECOND = (400, 200, 160, 160, math.inf)
PORT_READS_PER_SECOND = 1200
# Routine reads go in groups, which are judged together and are spread over the interval.
SWITCHES_PER_GROUP, _GOLDEN_RATIO = 32, 0.618


@dataclass
class _Schedule:
    ports: PortTraffic = field(default_factory=PortTraffic)
    ports_asked_at: float = -math.inf
    flows_asked_at: float = -1e9  # long ago, but finite for the sake of its phase
    has_meters: bool = True
    meters_wanted_until: float = -math.inf
    rests_until: float = -math.inf
    put_off_until: float = -math.inf  # the reading of flows
    awaiting_until: float = -math.inf
    concerned_until: list[float] = field(default_factory=lambda: [-math.inf] * IDLE + [math.inf])
    changed_at: float = -math.inf  # a new entry starts a refresh too
    fresh_at: float = math.inf  # when the refresh under way should be complete

    def is_ready(self, now: float) -> bool:
        """For the reading of its flows."""
        wait = HURRY_SECONDS if now < self.put_off_until else 0
        return now >= self.fresh_at + wait and now >= self.rests_until

    def concern(self, now: float) -> int:
        concern = SUSPECT
        while now >= self.concerned_until[concern]:
            concern += 1
        return concern


class Poller:
    def __init__(
        self, settings: Settings, flows: Mapping[int, int], cached: Mapping[int, int]
    ) -> None:
        """The two mappings count each switch's flows, and those that are in its cache."""
        self.settings, self._flows, self._cached = settings, flows, cached
        self._switches: dict[int, _Schedule] = {}
        self._intervals = self._share_reads([])
        self._awaited: dict[int, float] = {}  # when each was asked for its flows
        self.packets_received = 0.0  # at all edge ports

    @property
    def switches(self) -> Collection[int]:
        return self._switches.keys()

    def add(self, switch: int) -> None:
        self._switches[switch] = _Schedule()

    def remove(self, switch: int) -> None:
        self._switches.pop(switch, None)

    def set_edge(self, switch: int, number: int, is_edge: bool) -> None:
        if schedule := self._switches.get(switch):
            edge_ports = schedule.ports.edge_ports
            (edge_ports.add if is_edge else edge_ports.discard)(number)

    def hurry(self, switch: int, now: float) -> None:
        if schedule := self._switches.get(switch):
            next_reading = self._intervals[SUSPECT] + self._refresh_seconds(switch) + TICK_SECONDS
            next_reading += max(schedule.rests_until - now, 0)
            schedule.concerned_until[SUSPECT] = now + max(HURRY_SECONDS, next_reading)

    def flow_added(self, switch: int, now: float) -> None:
        """On a port that is busy already, a new flood causes no stir."""
        schedule = self._switches[switch]
        schedule.changed_at = now
        if now < schedule.concerned_until[BUSY]:
            schedule.concerned_until[NEW_FLOW] = now + HURRY_SECONDS

    def flows_replied(self, switch: int, now: float) -> None:
        """A full switch that has new rules to take gets as long for them as the reply took."""
        schedule = self._switches[switch]
        if self._is_full(switch) and schedule.changed_at > schedule.flows_asked_at - HURRY_SECONDS:
            took = min(now - schedule.flows_asked_at, HURRY_SECONDS)
            schedule.rests_until = now + took

    def wants_meters(self, switch: int) -> bool:
        return self._is_full(switch) and self._switches[switch].has_meters

    def read_meters(self, switch: int, now: float, until: float) -> None:
        schedule = self._switches[switch]
        if schedule.meters_wanted_until < now:  # the first reading comes a tick from now
            schedule.ports_asked_at = now + TICK_SECONDS - PORT_POLL_SECONDS
        schedule.meters_wanted_until = until
        self.expect_meters(switch, now)

    def expect_meters(self, switch: int, now: float) -> None:
        if self.wants_meters(switch) and self._switches[switch].concern(now) != SUSPECT:
            self.put_off_flows(switch, now)

    def put_off_flows(self, switch: int, now: float) -> None:
        """Sending all its flows would stall the switch while its meters have more to tell."""
        self._switches[switch].put_off_until = now + 2 * PORT_POLL_SECONDS

    def lacks_meters(self, switch: int) -> None:
        if schedule := self._switches.get(switch):
            schedule.has_meters = False
            schedule.meters_wanted_until = schedule.awaiting_until = -math.inf

    def delivered_to(self, port: Port) -> float:
        """The bytes that this port has ever sent to its hosts; NaN if unknown."""
        schedule = self._switches.get(port.switch)
        return schedule.ports.bytes_sent(port.number) if schedule else math.nan

    def awaits_flows(self) -> bool:
        return bool(self._awaited)

    def replied(self, switch: int, ports: PortReading, now: float) -> None:
        schedule = self._switches[switch]
        schedule.awaiting_until = -math.inf
        self._awaited.pop(switch, None)
        activity = schedule.ports.update(ports)
        self.packets_received += activity.packets_received
        if activity.is_busy:
            schedule.concerned_until[BUSY] = now + BUSY_SECONDS
        if activity.has_stirred:
            schedule.concerned_until[STIR] = now + HURRY_SECONDS

    def tick(self, now: float) -> list[Command]:
        commands: list[Command] = []
        soon = now + TICK_SECONDS / 2  # ticks are never exactly on time
        concerns = [schedule.concern(now) for schedule in self._switches.values()]
        self._intervals = self._share_reads(concerns)
        self._awaited = {s: then for s, then in self._awaited.items() if now < then + HURRY_SECONDS}
        port_interval = max(PORT_POLL_SECONDS, len(concerns) / PORT_READS_PER_SECOND)
        for place, (switch, schedule) in enumerate(self._switches.items()):
            # A switch with no hosts is read only to learn that it is still there.
            is_resting = not schedule.ports.edge_ports and now < schedule.ports_asked_at + 1
            if now < schedule.awaiting_until or is_resting:
                continue
            if with_flows := schedule.is_ready(soon):
                schedule.flows_asked_at, schedule.fresh_at = now, math.inf
                self._awaited[switch] = now
            if with_flows or soon >= schedule.ports_asked_at + port_interval:
                commands.append(
                    ReadCounters(switch, with_flows, now < schedule.meters_wanted_until)
                )
                schedule.ports_asked_at, schedule.awaiting_until = now, now + REPLY_TIMEOUT
            if schedule.fresh_at == math.inf and self._is_due(switch, place, concerns[place], now):
                commands += self._refresh(switch, now)
        return commands

    def _is_due(self, switch: int, place: int, concern: int, now: float) -> bool:
        """Whether a refresh that began now would end no sooner than the next reading is wanted."""
        schedule, interval = self._switches[switch], self._intervals[concern]
        refresh = self._refresh_seconds(switch)
        last, read_by = schedule.flows_asked_at, now + TICK_SECONDS / 2 + refresh
        due = last + interval
        if concern >= BUSY and interval > self._intervals[SUSPECT]:  # brought forward to its group
            phase = place // SWITCHES_PER_GROUP * _GOLDEN_RATIO * interval
            due -= (due - phase + TICK_SECONDS) % interval - TICK_SECONDS
        if read_by < due:
            return False
        # Only a likely flood is worth all of the switch's time.
        cost = max(refresh, self._flows.get(switch, 0) * SECONDS_PER_FLOW)
        return read_by >= last + cost * (1 if concern <= STIR else 2)

    def _refresh(self, switch: int, now: float) -> list[Command]:
        schedule, seconds = self._switches[switch], self._refresh_seconds(switch)
        is_under_way = schedule.changed_at > max(
            schedule.flows_asked_at, now + TICK_SECONDS - seconds
        )
        schedule.fresh_at = (schedule.changed_at if is_under_way else now) + seconds
        is_wanted = self._flows.get(switch) and self.settings.refresh_counters
        return [RefreshCounters(switch)] if is_wanted and not is_under_way else []

    def _is_full(self, switch: int) -> bool:
        """Too full to refresh its flows' counters between fast polls."""
        return self._refresh_seconds(switch) > self.settings.fast_poll_seconds

    def _refresh_seconds(self, switch: int) -> float:
        return max(self._cached.get(switch, 0) * SECONDS_PER_CACHED_FLOW, TICK_SECONDS)

    def _share_reads(self, concerns: list[int]) -> list[float]:
        """The seconds between reads of flows, by concern. A lesser one never gets fewer."""
        settings, intervals = self.settings, []
        fast, idle = settings.fast_poll_seconds, settings.idle_poll_seconds
        least, shared = 0 if settings.refresh_counters else UNREFRESHED_POLL_SECONDS, 0.0
        for concern, wanted in enumerate((fast, fast, fast, settings.busy_poll_seconds, idle)):
            shared = max(shared, concerns.count(concern) / FLOW_READS_PER_SECOND[concern])
            intervals.append(max(wanted, least, min(wanted * math.ceil(shared / wanted), idle)))
        return intervals
