"""Meter one-way traffic that starves others. Counters cannot say if it is a flood or a video."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sdn_guard.core.commands import RATE_LIMITS_PER_PORT, Command, RateLimit
from sdn_guard.core.features.formulas import REPLIES_PER_REQUEST
from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.readings import Floats, Ints
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import TCP, Flow, Port, address_text
from sdn_guard.core.mitigation.congestion import FORGOTTEN_AFTER_SECONDS, Congestion
from sdn_guard.core.mitigation.policy import Policy

log = logging.getLogger(__name__)

OVERLOAD = 1.15  # offered against delivered: at this much, everyone loses packets
LEAST_SHARE = 0.25  # of what is offered: a smaller flow is not the cause
LEAST_BYTE_RATE = 100_000  # below it, single packets swamp the comparison
HEADROOM = 0.92
ACTIVE_SECONDS = 1.0
RECEIVERS_PER_SWITCH = 32  # in one poll


@dataclass
class _Throttled:
    slot: int
    kbps: int
    until: float


class RateLimiter:
    def __init__(self, policy: Policy, delivered: Callable[[bytes], float]) -> None:
        """`delivered` gives the bytes that a MAC address's port has ever sent."""
        self._policy, self._delivered = policy, delivered
        self._receivers: dict[bytes, Congestion] = {}
        self._throttled: dict[Port, dict[Flow, _Throttled]] = {}
        self.meterless: set[int] = set()

    def review(self, window: Window) -> list[Command]:
        table, now = window.table, window.now
        at = np.flatnonzero(window.byte_rate > LEAST_BYTE_RATE)
        if self.meterless:
            at = at[~np.isin(table.switch[window.rows[at]], np.array([*self.meterless], np.uint64))]
        if not len(at):
            return []
        rows = window.rows[at]
        offered = table.offered_bytes.around(rows)
        is_candidate = (
            (table.protocol[rows] != TCP)
            & (window.back_packet_rate[at] * REPLIES_PER_REQUEST < window.packet_rate[at])
            & (window.byte_rate[at] > LEAST_SHARE * offered)
            & (table.blocked_until(rows) < now)
        )
        commands: list[Command] = []
        for index in np.flatnonzero(is_candidate)[
            : RECEIVERS_PER_SWITCH * len(window.switches)
        ].tolist():
            byte_rate = float(window.byte_rate[at[index]])
            commands += self._review(table, int(rows[index]), byte_rate, float(offered[index]), now)
        return commands

    def expire(self, now: float) -> None:
        self._receivers = {
            mac: each
            for mac, each in self._receivers.items()
            if now - each.updated_at < FORGOTTEN_AFTER_SECONDS
        }
        self._throttled = {
            port: running
            for port, flows in self._throttled.items()
            if (running := {flow: each for flow, each in flows.items() if each.until > now})
        }

    def _review(
        self, table: FlowTable, row: int, byte_rate: float, offered: float, now: float
    ) -> list[Command]:
        flow, mac = table.flows.key(row), table.receiver_of(row)
        if self._policy.spares(flow):
            return []
        at_port = self._throttled.get(flow.port, {})
        if throttled := at_port.get(flow):
            is_due = throttled.until - now < self._policy.settings.block_seconds / 2
            is_needed = (
                is_due and byte_rate / 125 > throttled.kbps and len(_others(table, row, now))
            )
            return self._send(flow, throttled, now) if is_needed else []

        congestion = self._receivers.setdefault(mac, Congestion(now, now, self._delivered(mac)))
        congestion.update(offered, self._delivered(mac), now)
        slots = set(range(RATE_LIMITS_PER_PORT)) - {each.slot for each in at_port.values()}
        # A port that delivers next to nothing is broken, not full.
        if not (slots and congestion.is_proven(now) and congestion.capacity > LEAST_BYTE_RATE):
            return []
        others, capacity = _others(table, row, now), congestion.capacity
        is_tcp = table.protocol[others] == TCP
        has_given_way = is_tcp & (2 * table.packet_rate[others] < table.accepted_rate[others])
        if not (has_given_way.any() or (len(others) and offered > OVERLOAD * capacity)):
            return []
        demands = np.append(table.offered_bytes.parts(others[~is_tcp])[0], byte_rate)
        # Starved TCP hides what it wants, so half is kept for it.
        share = fair_share(demands, capacity * HEADROOM * (0.5 if is_tcp.any() else 1))
        if byte_rate <= share:
            return []
        throttled = _Throttled(min(slots), max(int(share / 125), 1), now)
        self._throttled.setdefault(flow.port, {})[flow] = throttled
        log.warning(
            "%s %s to %.1f Mbit/s: it sends %.1f one way to %s, "
            "which is offered %.1f and gets %.1f",
            "METERED" if self._policy.settings.mode == "block" else "WOULD METER",
            *(
                flow.source,
                share / 125e3,
                byte_rate / 125e3,
                address_text(flow.direction.destination),
            ),
            *(offered / 125e3, capacity / 125e3),
        )
        return self._send(flow, throttled, now)

    def _send(self, flow: Flow, throttled: _Throttled, now: float) -> list[Command]:
        seconds = self._policy.settings.block_seconds
        throttled.until = now + seconds
        command = RateLimit(flow, throttled.slot, throttled.kbps, seconds)
        return [command] if self._policy.settings.mode == "block" else []


def _others(table: FlowTable, row: int, now: float) -> Ints:
    """The active flows from other sources to the same receiver."""
    rows = table.live_rows()
    rows = rows[
        (table.receiver[rows] == table.receiver[row]) & (table.source[rows] != table.source[row])
    ]
    is_active = (now - table.active_at[rows] < ACTIVE_SECONDS) & (
        table.packets[rows].sum(axis=1) > 0
    )
    others: Ints = rows[is_active & ~table.is_dropped(rows, now)]
    return others


def fair_share(demands: Floats, capacity: float) -> float:
    """The most that any one may take if the smaller demands are met in full."""
    for served, demand in enumerate(np.sort(demands).tolist()):
        share = capacity / (len(demands) - served)
        if demand > share:
            return share
        capacity -= demand
    return float("inf")
