"""Charge each ICMP error to the flow that caused it, and to no innocent one."""

from collections import deque
from typing import NamedTuple

import numpy as np

from sdn_guard.core.arrays import Bools, Floats, Ints
from sdn_guard.core.features.formulas import ERRORS_OF_A_REFUSAL
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.flows.table import UNKNOWN_MAC, FlowTable
from sdn_guard.core.flows.tenants import Framing, framing_of
from sdn_guard.core.identities import TCP, Direction, Port, any_like
from sdn_guard.core.network.headers import Headers
from sdn_guard.core.network.hosts import Hosts

# Errors (lab): the most that wait for their flow to appear.
MAX_WAITING = 4096
# Seconds (lab): an error can reach us this much before its cause, by way of another switch.
WAIT_SECONDS = 0.3
# Seconds (Linux): it sends a burst of errors and then one a second, so a longer gap ends them.
REFUSING_SECONDS = 2.5
# Seconds (Linux): slow enough that one error a second keeps the count above a refusal's.
ERROR_HALF_LIFE = 4.0
# Errors (lab): what "protocol unreachable" counts as. One is a refusal, for nearly a second.
WEIGHT_OF_AN_UNKNOWN_PROTOCOL = 4
# Errors (lab): what a flow that is found under a block is taken to have drawn.
PRESUMED_ERRORS = 2 * ERRORS_OF_A_REFUSAL
# Seconds (lab): how fast the highest rate that a receiver has taken is forgotten.
ACCEPTED_HALF_LIFE = 30.0
# Ports (lab): how many of those that a flow's errors name are remembered.
REMEMBERED_PORTS = 4


class _Error(NamedTuple):
    refused: Direction
    port: int | None
    is_of_protocol: bool
    reporter: Port
    reporter_mac: bytes
    framing: Framing
    time: float


class IcmpErrors:
    """Keeps, for each flow, the errors that it has drawn and the rate that drew none."""

    def __init__(self, table: FlowTable, hosts: Hosts) -> None:
        self._table, self._hosts = table, hosts
        self._waiting: deque[_Error] = deque(maxlen=MAX_WAITING)
        self.errors = table.flows.column(np.float32)  # a count that decays
        self.accepted_rate = table.flows.column(np.float32)
        self.is_disowned = table.flows.column(np.bool_)  # its answers are refused: it is spoofed
        self._refused_ports = table.flows.column(np.int32, REMEMBERED_PORTS)  # each plus one
        self._refused_at = table.flows.column(np.float64)

    def see(self, error: Headers, reporter: Port, now: float) -> None:
        if error.refused:
            facts = error.refused, error.refused_port, error.refuses_protocol
            known = self._hosts.receiver_known(error)
            framing = framing_of(error.vlan, error.source_mac, error.destination_mac, known)
            self._waiting.append(_Error(*facts, reporter, error.source_mac, framing, now))

    def may_concern(self, row: int, port: int | None) -> bool:
        """False only if this flow's errors name ports, and this is none of them."""
        named = self._refused_ports[row]
        return port is None or not named.any() or port + 1 in named

    def attribute(self, now: float) -> None:
        """Charge the errors that have arrived to their flows."""
        direction_of = self._table.direction_of
        for _ in range(len(self._waiting)):
            error = self._waiting.popleft()
            # A port is found to be a bond's other member only after its first frames.
            is_genuine = self._hosts.may_be_at(
                error.reporter_mac, error.framing.vlan, error.reporter
            )
            if is_genuine and (direction := direction_of(error.refused, error.framing)):
                self._charge(direction, error)
            elif now - error.time < WAIT_SECONDS:
                self._waiting.append(error)
            elif is_genuine and (
                wider := direction_of(_aggregate_of(error.refused), error.framing)
            ):
                self._charge(wider, error)

    def advance(
        self, rows: Ints, rate: Floats, seconds: Floats, dropped: Bools, now: float
    ) -> None:
        """Age these flows' errors by one window, and note what their receivers took in it."""
        # A receiver can neither refuse nor accept what we drop, so its last word stands.
        unheard = dropped & (rate > 0)
        seconds = seconds * ~unheard
        refused_at = self._refused_at[rows]
        refusing = (refused_at > 0) & (now - refused_at < REFUSING_SECONDS)
        at = np.flatnonzero(self.errors[rows])  # a page that is never written takes no memory
        # In a long window of refusals, most errors came well after its beginning.
        age = np.minimum(seconds[at], np.where(refusing[at], REFUSING_SECONDS, np.inf))
        self.errors[rows[at]] *= np.exp2(-age / ERROR_HALF_LIFE)
        self._refused_at[rows[refusing & unheard]] = now
        self.accepted_rate[rows] = np.maximum(
            self.accepted_rate[rows] * np.exp2(-seconds / ACCEPTED_HALF_LIFE),
            rate * ~(refusing | dropped),
        )

    def presume_refused(self, row: int, now: float) -> None:
        """For a flow found under a block: the errors that led to it cannot come again."""
        if row and self._table.protocol[row] != TCP:
            self.errors[row], self._refused_at[row] = PRESUMED_ERRORS, now

    def forget(self, row: int) -> None:
        self.errors[row] = self._refused_at[row] = 0

    def _charge(self, direction: int, error: _Error) -> None:
        table = self._table
        # Past a router, a direction enters twice, and each of its rows has its own receiver.
        rows = {int(table.busiest[direction]), int(table.newest[direction])} - {NOBODY}
        rows = (rows | set(map(table.other_leg, rows))) - {NOBODY}
        addressed = [row for row in rows if self._is_from_receiver(row, error)]
        if not addressed:
            return
        ports, holders = (
            [table.flows.key(row).port for row in addressed],
            table.directions.holders[direction],
        )
        # A router's copy of an error comes from a third port, just as a spoofer's victim's does.
        if spoofer := self._spoofer(direction, error) if holders == 1 else NOBODY:
            self.is_disowned[spoofer] = True
            self._count(spoofer, error)
            return
        # An address that enters at several ports may be spoofed, unless they are one bond.
        bond = self._hosts.bond_of(ports[0])
        if holders > max(len(rows), len(bond)) or not bond.issuperset(ports):
            return
        for row in addressed:
            if error.port is not None and error.port + 1 not in (named := self._refused_ports[row]):
                named[:] = error.port + 1, *named[:-1]
            self._count(row, error)

    def _count(self, row: int, error: _Error) -> None:
        # A firewall may refuse one port in the words for a whole protocol.
        is_of_protocol = error.is_of_protocol and error.port is None
        self.errors[row] += WEIGHT_OF_AN_UNKNOWN_PROTOCOL if is_of_protocol else 1
        self._refused_at[row] = error.time
        # Errors are rationed, and may be lost: its first seconds of silence were no acceptance.
        if is_of_protocol and error.time < self._table.installed_at[row] + REFUSING_SECONDS:
            self.accepted_rate[row] = 0

    def _is_from_receiver(self, row: int, error: _Error) -> bool:
        """Only its receiver can refuse a packet. A gateway's virtual MAC address sends nothing."""
        table, receiver = self._table, self._table.receiver_of(row)
        # A flow that was counted before any packet of it was seen has no known receiver.
        if receiver in (UNKNOWN_MAC, error.reporter_mac):
            return True
        is_elsewhere = error.reporter != table.flows.key(row).port and not receiver[0] & 1
        return is_elsewhere and self._hosts.may_be_at(receiver, error.framing.vlan, error.reporter)

    def _spoofer(self, direction: int, error: _Error) -> int:
        """If the refused packets are answers, the row that asked in the receiver's name."""
        table = self._table
        asking = table.opposite[direction]
        answering_port = table.flows.key(int(table.busiest[direction])).port
        for asker in filter(None, (int(table.newest[asking]), int(table.busiest[asking]))):
            port = table.flows.key(asker).port
            # A reporter that sent the refused packets itself is setting somebody up.
            is_credible = error.reporter not in (port, answering_port)
            if is_credible and error.refused.destination not in self._hosts.claims(port):
                return asker
        return NOBODY


def _aggregate_of(direction: Direction) -> Direction:
    return direction._replace(destination=any_like(direction.source))
