"""Charge each ICMP error to the flow that caused it, and to no innocent one."""

from collections import deque
from collections.abc import Callable, Collection
from typing import NamedTuple

from sdn_guard.core.features.formulas import ERRORS_IN_AN_UNKNOWN_PROTOCOL
from sdn_guard.core.features.history import REFUSING_SECONDS
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import Direction, Port, any_like
from sdn_guard.core.network.headers import Headers

MAX_WAITING = 4096
# An error can reach us before the packet that caused it, by way of another switch.
WAIT_SECONDS = 0.3

Claims = Callable[[Port], Collection[bytes]]  # the addresses that a port gives as its own


class _Error(NamedTuple):
    refused: Direction
    port: int | None
    is_of_protocol: bool
    reporter: Port
    reporter_mac: bytes
    time: float
    claims: Claims


class IcmpErrors:
    def __init__(self, table: FlowTable) -> None:
        self._table = table
        self._waiting: deque[_Error] = deque(maxlen=MAX_WAITING)

    def report(self, error: Headers, reporter: Port, now: float, claims: Claims) -> None:
        if error.refused:
            facts = error.refused, error.refused_port, error.refuses_protocol
            self._waiting.append(_Error(*facts, reporter, error.source_mac, now, claims))

    def concerns(self, row: int, port: int | None) -> bool:
        """False only if this flow's errors name ports, and this is none of them."""
        named = self._table.refused_ports[row]
        return port is None or not named.any() or port + 1 in named

    def attribute(self, now: float) -> None:
        for _ in range(len(self._waiting)):
            error = self._waiting.popleft()
            if direction := self._table.directions.number(error.refused):
                self._charge(direction, error)
            elif now - error.time < WAIT_SECONDS:
                self._waiting.append(error)
            elif pool := self._table.directions.number(_aggregate_of(error.refused)):
                self._charge(pool, error)

    def _charge(self, direction: int, error: _Error) -> None:
        table = self._table
        row = int(table.busiest[direction])
        # A flow that was counted before any packet of it was seen has no known receiver.
        if row == NOBODY or table.receiver_mac[row] not in (
            0,
            int.from_bytes(error.reporter_mac, "big"),
        ):
            return  # only its receiver can refuse a packet
        asking = int(table.opposite[direction])
        askers = [
            int(each) for each in (table.newest[asking], table.busiest[asking]) if each != NOBODY
        ]
        impostors = [
            asker
            for asker in askers
            # A reporter that sent the refused packets itself is setting somebody up.
            if error.reporter
            not in (port := table.flows.key(asker).port, table.flows.key(row).port)
            and error.refused.destination not in error.claims(port)
        ]
        if impostors:
            # The refused packets are answers, and whoever asked is using the receiver's address.
            row = impostors[0]
            table.is_disowned[row] = True
        elif table.directions.holders[direction] > 1:
            return  # the sender's address enters at several ports: a forger may be at work
        elif error.port is not None and error.port + 1 not in (named := table.refused_ports[row]):
            named[:] = error.port + 1, *named[:-1]
        # A firewall may refuse one port in the words for a whole protocol.
        is_of_protocol = error.is_of_protocol and error.port is None
        table.errors[row] += ERRORS_IN_AN_UNKNOWN_PROTOCOL if is_of_protocol else 1
        table.refused_at[row] = error.time
        # Errors are rationed, and may be lost: its first seconds of silence were no acceptance.
        if is_of_protocol and error.time < table.installed_at[row] + REFUSING_SECONDS:
            table.accepted_rate[row] = 0


def _aggregate_of(direction: Direction) -> Direction:
    return direction._replace(destination=any_like(direction.source))
