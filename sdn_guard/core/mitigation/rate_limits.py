"""Meter one-way traffic that starves others. Counters cannot say if it is a flood or a video."""

import numpy as np

from sdn_guard.core.arrays import Floats, Ints
from sdn_guard.core.commands import RATE_LIMITS_PER_PORT, Command, RateLimit
from sdn_guard.core.features.formulas import REPLIES_PER_REQUEST
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.polling import Poller
from sdn_guard.core.flows.readings import BYTES_PER_KILOBIT
from sdn_guard.core.identities import TCP, Flow, Port, address_text
from sdn_guard.core.mitigation.blocks import Block, Blocks
from sdn_guard.core.mitigation.congestion import FORGOTTEN_AFTER_SECONDS, Congestion
from sdn_guard.core.mitigation.policy import Policy
from sdn_guard.core.network.forwarding import Forwarding

# Ratio of offered to delivered (lab): at this much, everyone loses packets.
OVERLOAD = 1.15
# Share of what is offered (lab): a smaller flow is not the cause.
LEAST_SHARE = 0.25
# Share of a link (lab): one-way streams that leave more of it starve nobody.
STARVING_SHARE = 0.75
# Share of what a port fails to deliver (lab): if another sends this much more, it is a bond.
BOND_SHARE = 0.5
# Bytes/s (lab): below it, single packets swamp the comparison.
LEAST_BYTE_RATE = 100_000
# Shares of the link (lab): what is divided up; and of that, what is left beside starved TCP.
HEADROOM, BESIDE_TCP = 0.92, 0.5
# Share of its earlier rate (protocol): TCP halves its rate when it loses a packet.
GIVEN_WAY = 0.5
# Seconds (lab): a flow that has sent within this time competes for the link.
ACTIVE_SECONDS = 1.0
# Receivers, in one poll (lab): more would hold up the polls.
RECEIVERS_PER_SWITCH = 32
# Bytes (protocol): in a megabit.
BYTES_PER_MEGABIT = 125_000


class RateLimiter:
    """Watches what each receiver is offered and gets, and holds a hog to its fair share."""

    def __init__(
        self,
        blocks: Blocks,
        policy: Policy,
        tracker: Tracker,
        poller: Poller,
        forwarding: Forwarding,
    ) -> None:
        self._policy, self._poller, self._forwarding = policy, poller, forwarding
        self._tracker, self._table, self._blocks = tracker, tracker.table, blocks
        self._receivers: dict[bytes, Congestion] = {}
        self._limits: dict[Port, dict[Flow, Block]] = {}

    def forget_switch(self, switch: int) -> None:
        """Its meters go when it is set up again, so its limits are made afresh if need be."""
        for port in [port for port in self._limits if port.switch == switch]:
            for block in self._limits.pop(port).values():
                if not block.has_ended:
                    self._blocks.lift(block, "as its switch has gone")

    def check(self, window: Window) -> list[Command]:
        table, now = window.table, window.now
        at = np.flatnonzero(window.flows.byte_rate > LEAST_BYTE_RATE)
        at = at[self._poller.have_meters(window.switches)[window.switch_place[at]]]
        if not len(at):
            return []
        rows = window.rows[at]
        offered = self._tracker.offered_bytes.around(rows)
        is_candidate = (
            (table.protocol[rows] != TCP)
            & (window.flows.back_rate[at] * REPLIES_PER_REQUEST < window.flows.rate[at])
            & (window.flows.byte_rate[at] > LEAST_SHARE * offered)
            & (self._tracker.drops.blocked_until(rows) < now)
        )
        commands: list[Command] = []
        for index in np.flatnonzero(is_candidate)[
            : RECEIVERS_PER_SWITCH * len(window.switches)
        ].tolist():
            byte_rate = float(window.flows.byte_rate[at[index]])
            commands += self._check_flow(int(rows[index]), byte_rate, float(offered[index]), now)
        return commands

    def expire(self, now: float) -> None:
        self._receivers = {
            mac: each
            for mac, each in self._receivers.items()
            if now - each.updated_at < FORGOTTEN_AFTER_SECONDS
        }
        self._limits = {
            port: running
            for port, flows in self._limits.items()
            if (running := {flow: each for flow, each in flows.items() if not each.has_ended})
        }

    def _check_flow(self, row: int, byte_rate: float, offered: float, now: float) -> list[Command]:
        table, tracker = self._table, self._tracker
        flow, mac = table.flows.key(row), table.receiver_of(row)
        if self._policy.spares(flow):
            return []
        at_port = self._limits.get(flow.port, {})
        if (block := at_port.get(flow)) and block.rate_limit and not block.has_ended:
            is_needed = (
                self._blocks.is_due(block, now)
                and byte_rate / BYTES_PER_KILOBIT > block.rate_limit.kbps
                and len(self._others(row, now))
            )
            return self._blocks.send(block, now) if is_needed else []

        if not (home := self._forwarding.location(mac)):
            return []
        delivered = self._poller.delivered_to(home)
        congestion = self._receivers.setdefault(mac, Congestion(delivered, now))
        congestion.update(offered, delivered, now)
        taken = {each.rate_limit.slot for each in at_port.values() if each.rate_limit}
        slots = set(range(RATE_LIMITS_PER_PORT)) - taken
        # A port that delivers next to nothing is broken, not full.
        if not (slots and congestion.is_proven and congestion.capacity > LEAST_BYTE_RATE):
            return []
        others, capacity = self._others(row, now), congestion.capacity
        is_tcp = table.protocol[others] == TCP
        has_given_way = is_tcp & (
            table.packet_rate[others] < GIVEN_WAY * tracker.icmp_errors.accepted_rate[others]
        )
        if not (has_given_way.any() or (len(others) and offered > OVERLOAD * capacity)):
            return []
        demands = np.array([*self._tracker.offered_bytes.parts(others[~is_tcp])[0], byte_rate])
        if demands.sum() < STARVING_SHARE * capacity:
            return []
        if self._sent_elsewhere(home) > max(BOND_SHARE * (offered - capacity), LEAST_BYTE_RATE):
            return []
        # Starved TCP hides what it wants, so half is kept for it.
        share = fair_share(demands, capacity * HEADROOM * (BESIDE_TCP if is_tcp.any() else 1))
        if byte_rate <= share:
            return []
        sent, asked, got, left = np.array([byte_rate, offered, capacity, share]) / BYTES_PER_MEGABIT
        note = (
            f"{sent:.1f} Mbit/s one way to {address_text(flow.direction.destination)}, which is "
            f"offered {asked:.1f} and gets {got:.1f}; its fair share is {left:.1f}"
        )
        limit = RateLimit(flow, min(slots), max(int(share / BYTES_PER_KILOBIT), 1))
        block = self._blocks.open_rate_limit(limit, note, float(table.packet_rate[row]), now)
        self._limits.setdefault(flow.port, {})[flow] = block
        return self._blocks.send(block, now)

    def _sent_elsewhere(self, home: Port) -> float:
        """The most that another port of its switch sends beyond what its own hosts are offered."""
        surpluses = [0.0]
        for number, rate in self._poller.sending_rates(home.switch).items():
            if number != home.number:
                macs = self._forwarding.macs_at(Port(home.switch, number))
                receivers = np.array([self._table.receivers.number((mac,)) for mac in macs], int)
                surpluses.append(rate - float(self._tracker.offered_bytes.of(receivers).sum()))
        return max(surpluses)

    def _others(self, row: int, now: float) -> Ints:
        """The active flows from other sources to the same receiver."""
        table, rows = self._table, self._table.live_rows()
        rows = rows[table.receiver[rows] == table.receiver[row]]
        rows = rows[table.source[rows] != table.source[row]]
        rows = rows[now - table.active_at[rows] < ACTIVE_SECONDS]
        rows = rows[self._tracker.counters.packets[rows].sum(axis=1) > 0]
        others: Ints = rows[~self._tracker.drops.is_dropped(rows, now)]
        return others


def fair_share(demands: Floats, capacity: float) -> float:
    """The most that any one may take if the smaller demands are met in full."""
    for served, demand in enumerate(np.sort(demands).tolist()):
        share = capacity / (len(demands) - served)
        if demand > share:
            return share
        capacity -= demand
    return float("inf")
