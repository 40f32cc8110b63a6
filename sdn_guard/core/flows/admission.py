"""Which flows get count entries.

While new flows come to a port at an ordinary pace, each gets its own. Beyond that pace they are
counted together in a few pools, and a flow leaves its pool only by turning up again in the
pool's samples. Forged sources therefore cost a handful of entries, however many there are.
"""

from collections import Counter as Tally
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sdn_guard.core.commands import Command, CountFlow, ForgetFlow
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.flows.readings import Ints
from sdn_guard.core.flows.table import UNKNOWN_MAC, FlowTable
from sdn_guard.core.identities import Flow, Packet, Port, is_any
from sdn_guard.core.token_bucket import TokenBucket
from sdn_guard.settings import Settings

AGGREGATES_PER_PORT = 64
NEW_FLOWS_PER_SECOND, NEW_FLOW_BURST = 50, 100  # per port and protocol
SIGHTINGS_FOR_A_POOL, SIGHTINGS_FOR_THE_WIDEST_POOL = 8, 40
REMEMBERED_SIGHTINGS = 128
REINSTALL_AFTER_SECONDS = 1.0
EVICTABLE_AFTER_SECONDS = 2.0
POOLED_MEMORY_SECONDS = 2.0
FULL_TABLE_MEMORY_SECONDS = 60.0
# A host that many new sources reach has to look them up, and retries for some seconds.
SOURCES_THAT_BESIEGE, BESIEGED_SECONDS = 20, 5.0


def _allowance() -> TokenBucket:
    return TokenBucket(NEW_FLOWS_PER_SECOND, NEW_FLOW_BURST)


@dataclass
class _Gate:
    """For one protocol at one port."""

    newcomers: TokenBucket = field(default_factory=_allowance)
    returners: TokenBucket = field(default_factory=_allowance)
    seen_once: dict[Flow, None] = field(default_factory=dict)  # oldest first


class _Budget(NamedTuple):
    flows: float = np.inf
    cut_at: float = -np.inf


_UNCUT = _Budget()


class Admission:
    def __init__(self, table: FlowTable, settings: Settings) -> None:
        self._table, self.settings = table, settings
        self._gates: dict[Port, dict[int, _Gate]] = {}
        self._switch_budgets: dict[int, _Budget] = {}
        self._sightings: Tally[Flow] = Tally()  # by pool, since the last sweep
        self._arrivals: dict[bytes, int] = {}
        # When each address and protocol last sent, or received, traffic that has no entry.
        self.sent_pooled: dict[tuple[bytes, int], float] = {}
        self.received_pooled: dict[tuple[bytes, int], float] = {}
        self.besieged: dict[bytes, float] = {}

    def see(self, packet: Packet, row: int, is_uncounted: bool, now: float) -> list[Command]:
        """`row` is that of the packet's flow, or NOBODY."""
        table, flow = self._table, packet.flow
        if row:
            if table.receiver_is_flooded[table.receiver[row]] and not packet.is_flooded:
                # The sender has found its receiver at another MAC address.
                return self.evict(np.array([row])) + self._add(flow, packet, now)
            return self._reinstall(row, now) if is_uncounted else []

        source, destination, protocol = flow.direction
        arrivals = self._arrivals[destination] = self._arrivals.get(destination, 0) + 1
        if arrivals >= SOURCES_THAT_BESIEGE and not is_any(destination):
            self.besieged[destination] = now
        gates = self._gates.get(flow.port) or self._gates.setdefault(flow.port, {})
        gate = gates.get(protocol) or gates.setdefault(protocol, _Gate())
        if pool := self.aggregate_of(flow):
            is_answer = table.directions.number(flow.direction.reverse()) != NOBODY
            table.answered_share[pool] += (is_answer - table.answered_share[pool]) / 8

        is_welcome = gate.newcomers.take(now) or (
            flow in gate.seen_once and gate.returners.take(now)
        )
        # While strangers are being dropped, an entry would be a way through.
        is_closed = pool and table.is_untracked[pool] and now < table.dropped[pool, 1]
        if is_welcome and not is_closed:
            if self._has_room(flow.port):
                return self._add(flow, packet, now)
            if evictions := self._make_room(flow.port, now):
                has_room = self._has_room(flow.port)  # the idle flow may have been another port's
                return evictions + (self._add(flow, packet, now) if has_room else [])

        self.sent_pooled[source, protocol] = self.received_pooled[destination, protocol] = now
        is_new, gate.seen_once[flow] = flow not in gate.seen_once, None
        if len(gate.seen_once) > REMEMBERED_SIGHTINGS:
            del gate.seen_once[next(iter(gate.seen_once))]
        if pool and is_uncounted:
            return self._reinstall(pool, now)
        # A flow that finds no room is pooled too, or a full table would hide its flood.
        pools = flow.aggregates()
        for each in pools if (is_new or is_welcome) and not is_closed else ():
            if table.flows.number(each):
                break
            self._sightings[each] += 1
            is_widest = each == pools[-1]
            if self._sightings[each] >= (
                SIGHTINGS_FOR_THE_WIDEST_POOL if is_widest else SIGHTINGS_FOR_A_POOL
            ) and (is_widest or table.aggregates_at[flow.port] < AGGREGATES_PER_PORT):
                return self._add(each, packet, now)
        return []

    def aggregate_of(self, flow: Flow) -> int:
        """The row that counts this flow's packets if it has none of its own."""
        if not self._table.aggregates_at.get(flow.port):
            return NOBODY
        return next(filter(None, map(self._table.flows.number, flow.aggregates())), NOBODY)

    def count(self, flow: Flow, now: float) -> list[Command]:
        """Give a flow its entries, without having seen a packet of it."""
        return [] if self._table.flows.number(flow) else self._add(flow, None, now)

    def is_within_budget(self, port: Port, reserve: int) -> bool:
        return len(self._table.rows_at.get(port, ())) < self.settings.flows_per_port + reserve

    def evict(self, rows: Ints) -> list[Command]:
        table = self._table
        commands: list[Command] = []
        for row in rows.tolist():
            facts = (int(each[row]) for each in (table.switch, table.handle, table.protocol))
            commands.append(ForgetFlow(*facts))
            table.remove(row)
        return commands

    def table_is_full(self, switch: int, handle: int, now: float) -> list[Command]:
        """The switch refused an entry. Keep to fewer than it holds, leaving room for pools."""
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
        budget = max(len(rows) * 9 // 10, 1)
        self._switch_budgets[switch] = _Budget(budget, now)
        return commands + self.evict(self._stalest(rows)[: max(len(rows) - budget, 0)])

    def sweep(self, now: float) -> None:
        self._arrivals.clear()
        self._switch_budgets = {
            switch: budget
            for switch, budget in self._switch_budgets.items()
            if now - budget.cut_at < FULL_TABLE_MEMORY_SECONDS
        }
        self._sightings.clear()
        self.besieged = {k: t for k, t in self.besieged.items() if now - t < BESIEGED_SECONDS}
        self.sent_pooled, self.received_pooled = (
            {key: time for key, time in times.items() if now - time < POOLED_MEMORY_SECONDS}
            for times in (self.sent_pooled, self.received_pooled)
        )

    def forget_port(self, port: Port) -> list[Command]:
        self._gates.pop(port, None)
        return self.evict(self._table.port_rows(port))

    def forget_switch(self, switch: int) -> None:
        self._switch_budgets.pop(switch, None)

    def _add(self, flow: Flow, packet: Packet | None, now: float) -> list[Command]:
        table = self._table
        if len(table.flows) >= table.limit:
            return []
        if packet is None or is_any(flow.direction.destination):
            row = table.add(flow, UNKNOWN_MAC, UNKNOWN_MAC, now)
        else:
            row = table.add(flow, packet.sender_mac, packet.receiver_mac, now)
            if packet.receiver_mac != UNKNOWN_MAC:
                table.receiver_is_flooded[table.receiver.item(row)] = packet.is_flooded
        return [CountFlow(flow, table.handle.item(row))]

    def _reinstall(self, row: int, now: float) -> list[Command]:
        """Packets that still match no entry long after it was sent mean that it has gone."""
        table = self._table
        if now - table.installed_at[row] < REINSTALL_AFTER_SECONDS:
            return []
        table.installed_at[row] = now
        return [CountFlow(table.flows.key(row), int(table.handle[row]))]

    def _has_room(self, port: Port) -> bool:
        table, budget = self._table, self._switch_budgets.get(port.switch, _UNCUT).flows
        return (
            len(table.rows_at.get(port, ())) < self.settings.flows_per_port
            and table.at_switch[port.switch] < min(budget, self.settings.flows_per_switch)
            and len(table.flows) < table.limit * 0.95
        )

    def _make_room(self, port: Port, now: float) -> list[Command]:
        """Only an idle flow gives way, and only at the switch's greediest port."""
        rows_at = self._table.rows_at
        neighbours = (each for each in self._gates if each.switch == port.switch)
        greediest = max(port, *neighbours, key=lambda each: len(rows_at.get(each, ())))
        stalest = self._stalest(self._table.port_rows(greediest))[:1]
        return self.evict(stalest[now - self._table.active_at[stalest] > EVICTABLE_AFTER_SECONDS])

    def _stalest(self, rows: Ints) -> Ints:
        rows = rows[~self._table.is_aggregate[rows]]
        stalest: Ints = rows[np.argsort(self._table.active_at[rows])]
        return stalest
