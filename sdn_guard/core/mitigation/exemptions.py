"""Who gets past a rule against strangers.

Such a rule drops only what falls into a pool, so having count entries is the way through.
This binds a port to its true addresses without one rule that could shut it.
"""

import itertools

from sdn_guard.core.commands import Command
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.identities import Direction, Flow, Rule, any_like, is_any, unspecified_like
from sdn_guard.core.network.hosts import Hosts

MAX_EXEMPT_SOURCES = 64
# Flows that came this shortly before their pool, and have not talked since, came with the flood.
ONSET_SECONDS = 1.0
PART_OF_THE_FLOOD = 50.0  # unwanted packets per second, in a flow that has never talked


class Exemptions:
    def __init__(self, tracker: Tracker, hosts: Hosts) -> None:
        self._table, self._admission, self._hosts = tracker.table, tracker.admission, hosts

    def prepare(self, rule: Rule, now: float) -> list[Command]:
        """Count the port's true addresses apart, and return the flood's first flows to the pool."""
        table, pool = self._table, aggregate_for(rule)
        commands = self._admission.count(pool, now)
        rows = table.port_rows(rule.port)
        rows = rows[~table.is_aggregate[rows]]
        talking = {
            table.flows.key(row).direction.source
            for row in rows[table.is_established[rows]].tolist()
        }
        claimed = self._hosts.claims(rule.port)

        onset = table.installed_at[table.flows.number(pool)] - ONSET_SECONDS
        rows = rows[~table.is_established[rows]]
        came_with_it = [
            pool in flow.aggregates()
            and flow.direction.source not in claimed
            and (is_new or is_flooding)
            for flow, is_new, is_flooding in zip(
                map(table.flows.key, rows.tolist()),
                table.installed_at[rows] >= onset,
                table.unwanted_rate[rows] > PART_OF_THE_FLOOD,
                strict=True,
            )
        ]
        commands += self._admission.evict(rows[came_with_it] if len(rows) else rows)

        # DHCP and the check for a duplicate address are sent from no address.
        addresses = [unspecified_like(rule.source), *claimed, *sorted(talking)]
        for address in itertools.islice(dict.fromkeys(addresses), MAX_EXEMPT_SOURCES):
            commands += self.exempt(address, rule, now)
        return commands

    def exempt(self, address: bytes, rule: Rule, now: float) -> list[Command]:
        if not is_any(rule.source) or any_like(address) != rule.source:
            return []
        if not self._admission.is_within_budget(rule.port, reserve=MAX_EXEMPT_SOURCES):
            return []
        direction = aggregate_for(rule).direction._replace(source=address)
        return self._admission.count(Flow(rule.port, direction), now)

    def keep(self, rule: Rule, now: float) -> None:
        """An exempt host may be silent for long, and its entries must outlast the rule."""
        table = self._table
        rows = table.port_rows(rule.port)
        table.active_at[rows[table.protocol[rows] == rule.protocol]] = now


def aggregate_for(rule: Rule) -> Flow:
    assert rule.protocol is not None
    return Flow(rule.port, Direction(rule.source, rule.destination, rule.protocol))
