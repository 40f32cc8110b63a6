"""Which flows get count entries.

While new flows come to a port at an ordinary pace, each gets its own. Beyond that pace they are
counted together in a few aggregates, and a flow leaves its aggregate only by turning up again in
the aggregate's samples. Spoofed sources therefore cost a handful of entries, however many.

When unknown sources come in a rush, their entries wait until one of them sends again, which shows
a real crowd. Entries for spoofed ones would hold up a slow switch while their flood goes uncounted.
"""

from collections import Counter as Tally
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sdn_guard.core.arrays import Ints
from sdn_guard.core.commands import Command, CountFlow, ForgetFlow
from sdn_guard.core.configuration import Configuration
from sdn_guard.core.flows.drops import Drops
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.flows.tenants import Framing
from sdn_guard.core.identities import Direction, Flow, Packet, Port, is_any
from sdn_guard.core.token_bucket import TokenBucket

# Flows, for each port and protocol (lab): the ordinary pace.
NEW_FLOWS_PER_SECOND, NEW_FLOW_BURST = 50, 100
# Flows of unknown sources (lab): more than this at once, or than the ordinary pace, are a rush.
STRANGER_BURST = 8
# Seconds (lab): after packet-ins were shed, their port's new flows are beyond the ordinary pace.
RUSH_SECONDS = 2.0
# Entries (lab): past this many, only the any-to-any aggregate of each protocol is added.
AGGREGATES_PER_PORT = 64
# Flows left without an entry since the last sweep (lab): this many start an aggregate.
SIGHTINGS_FOR_AN_AGGREGATE, SIGHTINGS_FOR_THE_WIDEST = 8, 40
# Flows, for each port and protocol (lab): one of the latest this many that returns is real.
REMEMBERED_SIGHTINGS = 128
# Samples (lab): a share of an aggregate's samples is a moving average over about this many.
SAMPLES_IN_A_SHARE = 8
# Seconds (lab): an entry has gone if packets miss it, and the readings have for this long.
REINSTALL_AFTER_SECONDS = 1.0
# Seconds (lab): a flow that has been idle for this long may give way to a new one.
EVICTABLE_AFTER_SECONDS = 2.0
# Seconds (lab): how long an address counts as having traffic that no entry of its own counts.
UNCOUNTED_MEMORY_SECONDS = 2.0
# Seconds (lab): how long a switch that answered TABLE_FULL keeps its lower budget.
FULL_TABLE_MEMORY_SECONDS = 60.0
# Percent of the table that flows may fill (lab): ours, and a switch's that has proved full.
PERCENT_OF_OUR_TABLE, PERCENT_OF_A_FULL_TABLE = 95, 90
# Sources since the last sweep (lab): a host that so many new ones reach must look them all up.
SOURCES_THAT_BESIEGE = 20
# Seconds (Linux): it tries a look-up three times, a second apart.
BESIEGED_SECONDS = 5.0


def _ordinary_pace() -> TokenBucket:
    return TokenBucket(NEW_FLOWS_PER_SECOND, NEW_FLOW_BURST)


@dataclass
class _Arrivals:
    """The new flows of one protocol at one port."""

    newcomers: TokenBucket = field(default_factory=_ordinary_pace)
    returners: TokenBucket = field(default_factory=_ordinary_pace)
    strangers: TokenBucket = field(
        default_factory=lambda: TokenBucket(NEW_FLOWS_PER_SECOND, STRANGER_BURST)
    )
    seen_once: dict[Flow, None] = field(default_factory=dict)  # oldest first
    waiting: dict[Flow, Packet] = field(default_factory=dict)  # the strangers of a rush, likewise


def _remember[Value](latest: dict[Flow, Value], flow: Flow, value: Value, most: int) -> None:
    latest[flow] = value
    if len(latest) > most:
        del latest[next(iter(latest))]


class _Budget(NamedTuple):
    flows: float = np.inf
    cut_at: float = -np.inf


_UNCUT = _Budget()
_UNREAD = -np.inf, -np.inf


class Admission:
    """Adds flows to the table and to their switch, within budgets, and evicts them."""

    def __init__(self, table: FlowTable, drops: Drops, config: Configuration) -> None:
        self._table, self._drops, self._config = table, drops, config
        self._arrivals: dict[Port, dict[int, _Arrivals]] = {}
        self._rushed_at: dict[Port, float] = {}  # of those whose packet-ins were lately shed
        self._switch_budgets: dict[int, _Budget] = {}
        self._read_at: dict[int, tuple[float, float]] = {}  # each switch's last two readings
        self._sightings: Tally[Flow] = Tally()  # by aggregate, since the last sweep
        self._new_flows_to: dict[bytes, int] = {}  # likewise, by destination
        # For an aggregate: the share of its samples whose reverse flow is being counted.
        self.answered_share = table.flows.column(np.float32)
        # When each address and protocol last sent, or received, traffic that has no entry.
        self.sent_uncounted: dict[tuple[bytes, int], float] = {}
        self.received_uncounted: dict[tuple[bytes, int], float] = {}
        self.besieged: dict[bytes, float] = {}

    def see(self, packet: Packet, row: int, is_uncounted: bool, now: float) -> list[Command]:
        """Take note of a packet-in. `row` is that of the packet's flow, or NOBODY."""
        table, flow = self._table, packet.flow
        if not row:
            return self._see_new_flow(packet, is_uncounted, now)
        if table.receiver_is_flooded[table.receiver[row]] and not packet.is_flooded:
            # The sender has found its receiver at another MAC address.
            return self.evict(np.array([row])) + self._add(flow, packet, now)
        return self._reinstall(row, now) if is_uncounted else []

    def note_rush(self, port: Port, now: float) -> None:
        """A slow controller sees even a flood's new flows at no more than the ordinary pace."""
        self._rushed_at[port] = now

    def note_read(self, switches: Iterable[int], now: float) -> None:
        for switch in switches:
            self._read_at[switch] = self._read_at.get(switch, _UNREAD)[1], now

    def aggregate_of(self, flow: Flow) -> int:
        """The row that counts this flow's packets if it has none of its own."""
        if not self._table.aggregates_at.get(flow.port):
            return NOBODY
        return next(filter(None, map(self._table.flows.number, flow.aggregates())), NOBODY)

    def is_provoked(self, quoted: Direction | None) -> bool:
        """Whether the traffic that an ICMP error quotes has passed here."""
        return quoted is not None and (
            bool(self._table.pairs.number((quoted.source, quoted.destination)))
            or (quoted.destination, quoted.protocol) in self.received_uncounted
        )

    def count(self, flow: Flow, now: float) -> list[Command]:
        """Give a flow its entries, without having seen a packet of it."""
        return [] if self._table.flows.number(flow) else self._add(flow, None, now)

    def is_within_budget(self, port: Port, reserve: int = 0) -> bool:
        budget = self._config.settings.flows_per_port + reserve
        return len(self._table.rows_at.get(port, ())) < budget

    def evict(self, rows: Ints) -> list[Command]:
        table = self._table
        commands: list[Command] = []
        for row in rows.tolist():
            facts = (int(each[row]) for each in (table.switch, table.handle, table.protocol))
            commands.append(ForgetFlow(*facts))
            table.remove(row)
        return commands

    def entry_refused(self, switch: int, handle: int, now: float) -> list[Command]:
        """The switch's table is full. Keep to fewer flows, leaving room for aggregates."""
        table = self._table
        refused = table.rows_of(np.array([handle]))
        if refused[0] == NOBODY:
            return []
        last_cut = self._switch_budgets.get(switch, _UNCUT).cut_at
        was_on_its_way = table.installed_at[refused[0]] <= last_cut
        commands = self.evict(refused)
        if was_on_its_way:
            return commands
        rows = table.live_rows()
        rows = rows[table.switch[rows] == switch]
        budget = max(len(rows) * PERCENT_OF_A_FULL_TABLE // 100, 1)
        self._switch_budgets[switch] = _Budget(budget, now)
        return commands + self.evict(self._stalest(rows)[: max(len(rows) - budget, 0)])

    def sweep(self, now: float) -> None:
        self._new_flows_to.clear()
        self._switch_budgets = {
            switch: budget
            for switch, budget in self._switch_budgets.items()
            if now - budget.cut_at < FULL_TABLE_MEMORY_SECONDS
        }
        self._sightings.clear()
        self._rushed_at = {p: t for p, t in self._rushed_at.items() if now - t < RUSH_SECONDS}
        self.besieged = {k: t for k, t in self.besieged.items() if now - t < BESIEGED_SECONDS}
        self.sent_uncounted, self.received_uncounted = (
            {key: time for key, time in times.items() if now - time < UNCOUNTED_MEMORY_SECONDS}
            for times in (self.sent_uncounted, self.received_uncounted)
        )

    def forget_port(self, port: Port) -> list[Command]:
        self._arrivals.pop(port, None)
        return self.evict(self._table.port_rows(port))

    def forget_switch(self, switch: int) -> None:
        self._switch_budgets.pop(switch, None)
        self._read_at.pop(switch, None)

    def _see_new_flow(self, packet: Packet, is_uncounted: bool, now: float) -> list[Command]:
        table, flow = self._table, packet.flow
        source, destination, protocol = flow.direction
        count = self._new_flows_to[destination] = self._new_flows_to.get(destination, 0) + 1
        if count >= SOURCES_THAT_BESIEGE and not is_any(destination):
            self.besieged[destination] = now
        at_port = self._arrivals.get(flow.port) or self._arrivals.setdefault(flow.port, {})
        arrivals = at_port.get(protocol) or at_port.setdefault(protocol, _Arrivals())
        if aggregate := self.aggregate_of(flow):
            is_answered = table.direction_of(flow.direction.reverse(), Framing(flow.vlan)) != NOBODY
            share = self.answered_share[aggregate]
            self.answered_share[aggregate] += (is_answered - share) / SAMPLES_IN_A_SHARE

        # While untracked sources are being dropped, an entry would be a way through.
        is_closed = (
            aggregate and table.is_untracked[aggregate] and self._drops.is_blocked(aggregate, now)
        )
        if flow in arrivals.waiting and not is_closed:
            crowd, arrivals.waiting = {flow: packet} | arrivals.waiting, {}
            if commands := [*self._admit(each, now) for each in crowd.values()]:
                return commands
        is_calm = flow.port not in self._rushed_at
        is_in_pace = (is_calm and arrivals.newcomers.take(now)) or (
            flow in arrivals.seen_once and arrivals.returners.take(now)
        )
        is_stranger = flow not in arrivals.seen_once and not table.sources.number(flow.source)
        must_wait = is_in_pace and is_stranger and not arrivals.strangers.take(now)
        if must_wait:
            _remember(arrivals.waiting, flow, packet, NEW_FLOW_BURST)
        elif is_in_pace and not is_closed and (commands := self._admit(packet, now)):
            return commands

        self.sent_uncounted[source, protocol] = now
        self.received_uncounted[destination, protocol] = now
        if must_wait:
            return []
        is_new = flow not in arrivals.seen_once
        _remember(arrivals.seen_once, flow, None, REMEMBERED_SIGHTINGS)
        if aggregate and is_uncounted:
            return self._reinstall(aggregate, now)
        # A flow that finds no room is aggregated too, or a full table would hide its flood.
        return self._aggregate(packet, now) if (is_new or is_in_pace) and not is_closed else []

    def _admit(self, packet: Packet, now: float) -> list[Command]:
        """Give a flow its entries, if it has none and there is room, or room can be made."""
        flow = packet.flow
        if self._table.flows.number(flow):
            return []
        if self._has_room(flow.port):
            return self._add(flow, packet, now)
        evictions = self._make_room(flow.port, now)
        has_room = self._has_room(flow.port)  # the idle flow may have been another port's
        return evictions + (self._add(flow, packet, now) if has_room else [])

    def _aggregate(self, packet: Packet, now: float) -> list[Command]:
        """Start the narrowest aggregate that enough flows have now needed, if there is one."""
        table, aggregates = self._table, packet.flow.aggregates()
        for each in aggregates:
            if table.flows.number(each):
                break
            self._sightings[each] += 1
            is_widest = each == aggregates[-1]
            enough = SIGHTINGS_FOR_THE_WIDEST if is_widest else SIGHTINGS_FOR_AN_AGGREGATE
            has_room = is_widest or table.aggregates_at[each.port] < AGGREGATES_PER_PORT
            if self._sightings[each] >= enough and has_room:
                return self._add(each, packet, now)
        return []

    def _add(self, flow: Flow, packet: Packet | None, now: float) -> list[Command]:
        table = self._table
        if len(table.flows) >= table.limit:
            return []
        row = table.add(flow, packet, now)
        if table.is_aggregate[row]:
            self.answered_share[row] = 1
        return [CountFlow(flow, table.handle.item(row))]

    def _reinstall(self, row: int, now: float) -> list[Command]:
        """A packet-in may be seconds old, and each needless reinstallation spoils a window."""
        table = self._table
        # The last reading was asked for after the one before it had come.
        asked_at, _ = self._read_at.get(table.switch.item(row), _UNREAD)
        if asked_at - max(table.installed_at[row], table.read_at[row]) < REINSTALL_AFTER_SECONDS:
            return []
        table.note_reinstalled(row, now)
        return [CountFlow(table.flows.key(row), int(table.handle[row]))]

    def _has_room(self, port: Port) -> bool:
        table, budget = self._table, self._switch_budgets.get(port.switch, _UNCUT).flows
        return (
            self.is_within_budget(port)
            and table.at_switch[port.switch] < min(budget, self._config.settings.flows_per_switch)
            and len(table.flows) < table.limit * PERCENT_OF_OUR_TABLE / 100
        )

    def _make_room(self, port: Port, now: float) -> list[Command]:
        """Evict one idle flow, from the port that has the most in this switch."""
        rows_at = self._table.rows_at
        neighbours = (each for each in self._arrivals if each.switch == port.switch)
        greediest = max(port, *neighbours, key=lambda each: len(rows_at.get(each, ())))
        stalest = self._stalest(self._table.port_rows(greediest))[:1]
        return self.evict(stalest[now - self._table.active_at[stalest] > EVICTABLE_AFTER_SECONDS])

    def _stalest(self, rows: Ints) -> Ints:
        rows = rows[~self._table.is_aggregate[rows]]
        stalest: Ints = rows[np.argsort(self._table.active_at[rows])]
        return stalest
