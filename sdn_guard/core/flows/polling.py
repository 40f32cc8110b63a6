"""When to read each switch.

Port counters are live and cheap, so they are read often. Flow counters cost the switch a
refresh, so they are read quickly only where an edge port surges or a flow looks suspicious.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from sdn_guard.core.arrays import Bools
from sdn_guard.core.commands import Command, ReadCounters, RefreshCounters
from sdn_guard.core.configuration import Configuration
from sdn_guard.core.flows.port_traffic import Delivered, PortTraffic
from sdn_guard.core.flows.readings import PortReading
from sdn_guard.core.identities import Port
from sdn_guard.core.token_bucket import TokenBucket

# Seconds (lab): between ticks, and so the least that a switch gets between refresh and reading.
TICK_SECONDS = 0.025
# Seconds (lab): ticks are never exactly on time, so what is due this soon is done now.
TICK_JITTER = TICK_SECONDS / 2
# Seconds (lab): between readings of a switch's ports; and of a switch that has no hosts.
PORT_POLL_SECONDS, HOSTLESS_POLL_SECONDS = 0.05, 1.0
# Seconds (Open vSwitch): twice the life of its cached counters.
UNREFRESHED_POLL_SECONDS = 1.0
# Seconds (lab): how long a busy port, and any graver concern, keeps a switch's polls quick.
BUSY_SECONDS, HURRY_SECONDS = 1.0, 0.3
# Seconds (lab): how long the reading of flows waits for meters that have more to tell.
PUT_OFF_SECONDS = 2 * PORT_POLL_SECONDS
# Seconds (lab): a switch that has not replied for so long is asked again.
REPLY_TIMEOUT = 2.0
# Seconds (lab): a loaded switch takes this over each cached flow to refresh its counters. A
# reading made meanwhile is part old and part new.
SECONDS_PER_CACHED_FLOW = 15e-6
# Seconds (lab): it takes this to send one flow's entries.
SECONDS_PER_FLOW = 5e-6
# Share of a switch's time (lab): what readings may take while no flood is likely.
ROUTINE_SHARE = 0.5

# Why a switch's flows are read sooner than usual, the gravest first.
SUSPECT, SURGE, NEW_FLOW, BUSY, IDLE = range(5)
# Reads/s (lab): the switches with one concern share these, so that in a large network the lesser
# concerns cannot keep the controller from the graver.
FLOW_READS_PER_SECOND = (400, 200, 160, 160, math.inf)
# Reads/s, and reads (lab): all switches share these for their flat-out flows.
QUICK_READS_PER_SECOND, QUICK_READ_BURST = 50, 25
# Reads (lab): so many may be under way at once, which is enough for two windows. An overloaded
# controller can thus still use a reply that it reaches after it has asked again.
LANES = 3
# Reads/s (lab): all switches share these.
PORT_READS_PER_SECOND = 1200
# Switches (lab): routine reads go in groups, which are scored together.
SWITCHES_PER_GROUP = 32
# Share of the interval (lab): the golden ratio spreads any number of groups evenly.
GROUP_SPACING = 0.618
# Seconds (lab): long ago, but finite, so that it has a phase.
_LONG_AGO = -1e9


class Pace(Enum):
    """How soon a switch's flows can be read, which decides what its meters are used for."""

    QUICK = auto()
    SLOW = auto()  # it is full
    FIXED = auto()  # it has no meters, or the settings allow no hurry


@dataclass
class _Schedule:
    """When one switch was last read, and why it may be read sooner."""

    ports: PortTraffic = field(default_factory=PortTraffic)
    ports_asked_at: float = -math.inf
    flows_asked_at: float = _LONG_AGO
    has_meters: bool = True
    meters_wanted_until: float = -math.inf
    rests_until: float = -math.inf
    put_off_until: float = -math.inf  # the reading of flows
    awaiting_until: float = -math.inf
    unanswered: int = 0  # requests
    lane: int = 0  # of the latest
    concerned_until: list[float] = field(default_factory=lambda: [-math.inf] * IDLE + [math.inf])
    changed_at: float = -math.inf  # a new entry starts a refresh too
    fresh_at: float = math.inf  # when the refresh under way should be complete

    def note_asked(self, now: float) -> int:
        """Gives the request's lane."""
        self.lane = (self.lane + 1) % LANES
        self.unanswered = self.unanswered * (now < self.awaiting_until) + 1
        self.awaiting_until = now + REPLY_TIMEOUT
        return self.lane

    def is_ready(self, now: float) -> bool:
        """Whether its flows can be read now."""
        wait = HURRY_SECONDS if now < self.put_off_until else 0
        return now >= self.fresh_at + wait and now >= self.rests_until

    def concern(self, now: float) -> int:
        concern = SUSPECT
        while now >= self.concerned_until[concern]:
            concern += 1
        return concern


class Poller:
    """Decides at each tick which switches to refresh, and which to read."""

    def __init__(
        self, config: Configuration, flows: Mapping[int, int], cached: Mapping[int, int]
    ) -> None:
        """The two mappings count each switch's flows, and those that are in its cache."""
        self._config, self._flows, self._cached = config, flows, cached
        self._switches: dict[int, _Schedule] = {}
        self._intervals = self._share_reads([])
        self._awaited: dict[int, float] = {}  # when each was asked for its flows
        self._quick_reads = TokenBucket(QUICK_READS_PER_SECOND, QUICK_READ_BURST)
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
            schedule.ports.set_edge(number, is_edge)

    def hurry(self, switch: int, now: float) -> None:
        if schedule := self._switches.get(switch):
            next_reading = self._intervals[SUSPECT] + self._refresh_seconds(switch) + TICK_SECONDS
            next_reading += max(schedule.rests_until - now, 0)
            schedule.concerned_until[SUSPECT] = now + max(HURRY_SECONDS, next_reading)

    def flow_added(self, switch: int, now: float) -> None:
        """On a port that is busy already, a new flood causes no surge."""
        schedule = self._switches[switch]
        schedule.changed_at = now
        if now < schedule.concerned_until[BUSY]:
            schedule.concerned_until[NEW_FLOW] = now + HURRY_SECONDS

    def flows_replied(self, switch: int, now: float) -> None:
        """Pause the readings of a full switch that has new entries to install.

        It cannot do both at once. If its reply took 0.2 s, it is left alone for the next 0.2 s.
        """
        schedule = self._switches[switch]
        if self._is_full(switch) and schedule.changed_at > schedule.flows_asked_at - HURRY_SECONDS:
            took = min(now - schedule.flows_asked_at, HURRY_SECONDS)
            schedule.rests_until = now + took

    def pace(self, switch: int) -> Pace:
        settings = self._config.settings
        if not self._switches[switch].has_meters:
            return Pace.FIXED
        if self._is_full(switch):
            return Pace.SLOW
        return Pace.QUICK if settings.fast_poll_seconds < settings.slowest_poll else Pace.FIXED

    def read_meters_now(self, switch: int, now: float) -> list[Command]:
        """Without waiting for earlier replies, which may be queued behind many packet-ins."""
        schedule = self._switches[switch]
        is_backed_up = now < schedule.awaiting_until and schedule.unanswered >= LANES
        if is_backed_up or not self._quick_reads.take(now):
            return []
        lane = schedule.note_asked(now)
        return [ReadCounters(switch, with_flows=False, with_meters=True, lane=lane)]

    def read_meters(self, switch: int, now: float, until: float) -> None:
        schedule = self._switches[switch]
        if schedule.meters_wanted_until < now:  # the first reading comes a tick from now
            schedule.ports_asked_at = now + TICK_SECONDS - PORT_POLL_SECONDS
        schedule.meters_wanted_until = until
        self.expect_meters(switch, now)

    def expect_meters(self, switch: int, now: float) -> None:
        if self.pace(switch) is Pace.SLOW and self._switches[switch].concern(now) != SUSPECT:
            self.put_off_flows(switch, now)

    def put_off_flows(self, switch: int, now: float) -> None:
        """Sending all its flows would stall the switch while its meters have more to tell."""
        self._switches[switch].put_off_until = now + PUT_OFF_SECONDS

    def have_meters(self, switches: Iterable[int]) -> Bools:
        return np.array([self._switches[switch].has_meters for switch in switches], np.bool_)

    def note_no_meters(self, switch: int) -> None:
        if schedule := self._switches.get(switch):
            schedule.has_meters = False
            schedule.meters_wanted_until = schedule.awaiting_until = -math.inf

    def delivered_to(self, port: Port) -> Delivered:
        schedule = self._switches.get(port.switch)
        return schedule.ports.delivered(port.number) if schedule else Delivered()

    def sending_rates(self, switch: int) -> dict[int, float]:
        return self._switches[switch].ports.sending_rates() if switch in self._switches else {}

    def awaits_flows(self) -> bool:
        return bool(self._awaited)

    def replied(self, switch: int, ports: PortReading, now: float) -> list[Command]:
        """A surge begins a refresh at once, so that the next tick can read the flows."""
        schedule = self._switches[switch]
        schedule.unanswered = max(schedule.unanswered - 1, 0)
        if not schedule.unanswered:
            schedule.awaiting_until = -math.inf
        self._awaited.pop(switch, None)
        activity = schedule.ports.update(ports)
        self.packets_received += activity.packets_received
        if activity.is_busy:
            schedule.concerned_until[BUSY] = now + BUSY_SECONDS
        if not activity.has_surged:
            return []
        schedule.concerned_until[SURGE] = now + HURRY_SECONDS
        is_due = schedule.fresh_at == math.inf and self._is_due(switch, 0, SURGE, now)
        return self._refresh(switch, now) if is_due else []

    def tick(self, now: float) -> list[Command]:
        commands: list[Command] = []
        soon = now + TICK_JITTER
        concerns = [schedule.concern(now) for schedule in self._switches.values()]
        self._intervals = self._share_reads(concerns)
        self._awaited = {s: then for s, then in self._awaited.items() if now < then + HURRY_SECONDS}
        port_interval = max(PORT_POLL_SECONDS, len(concerns) / PORT_READS_PER_SECOND)
        for place, (switch, schedule) in enumerate(self._switches.items()):
            # A switch with no hosts is read only to learn that it is still there.
            rests_until = schedule.ports_asked_at + HOSTLESS_POLL_SECONDS
            is_resting = not schedule.ports.edge_ports and now < rests_until
            if now < schedule.awaiting_until or is_resting:
                continue
            if with_flows := schedule.is_ready(soon):
                schedule.flows_asked_at, schedule.fresh_at = now, math.inf
                self._awaited[switch] = now
            if with_flows or soon >= schedule.ports_asked_at + port_interval:
                with_meters, lane = now < schedule.meters_wanted_until, schedule.note_asked(now)
                commands.append(ReadCounters(switch, with_flows, with_meters, lane))
                schedule.ports_asked_at = now
            if schedule.fresh_at == math.inf and self._is_due(switch, place, concerns[place], now):
                commands += self._refresh(switch, now)
        return commands

    def _is_due(self, switch: int, place: int, concern: int, now: float) -> bool:
        """Whether a refresh that began now would end no sooner than the next reading is wanted."""
        schedule, interval = self._switches[switch], self._intervals[concern]
        refresh = self._refresh_seconds(switch)
        last, read_by = schedule.flows_asked_at, now + TICK_JITTER + refresh
        due = last + interval
        if concern >= BUSY and interval > self._intervals[SUSPECT]:  # brought forward to its group
            phase = place // SWITCHES_PER_GROUP * GROUP_SPACING * interval
            due -= (due - phase + TICK_SECONDS) % interval - TICK_SECONDS
        if read_by < due:
            return False
        # Only a likely flood is worth all of the switch's time.
        cost = max(refresh, self._flows.get(switch, 0) * SECONDS_PER_FLOW)
        return read_by >= last + (cost if concern <= SURGE else cost / ROUTINE_SHARE)

    def _refresh(self, switch: int, now: float) -> list[Command]:
        schedule, seconds = self._switches[switch], self._refresh_seconds(switch)
        is_under_way = schedule.changed_at > max(
            schedule.flows_asked_at, now + TICK_SECONDS - seconds
        )
        schedule.fresh_at = (schedule.changed_at if is_under_way else now) + seconds
        is_wanted = self._flows.get(switch) and self._config.settings.refresh_counters
        return [RefreshCounters(switch)] if is_wanted and not is_under_way else []

    def _is_full(self, switch: int) -> bool:
        """Too full to refresh its flows' counters between fast polls."""
        return self._refresh_seconds(switch) > self._config.settings.fast_poll_seconds

    def _refresh_seconds(self, switch: int) -> float:
        return max(self._cached.get(switch, 0) * SECONDS_PER_CACHED_FLOW, TICK_SECONDS)

    def _share_reads(self, concerns: list[int]) -> list[float]:
        """The seconds between reads of flows, by concern. A lesser one never gets fewer."""
        settings, intervals = self._config.settings, []
        fast, idle = settings.fast_poll_seconds, settings.idle_poll_seconds
        least, shared = 0 if settings.refresh_counters else UNREFRESHED_POLL_SECONDS, 0.0
        for concern, wanted in enumerate((fast, fast, fast, settings.busy_poll_seconds, idle)):
            shared = max(shared, concerns.count(concern) / FLOW_READS_PER_SECOND[concern])
            intervals.append(max(wanted, least, min(wanted * math.ceil(shared / wanted), idle)))
        return intervals
