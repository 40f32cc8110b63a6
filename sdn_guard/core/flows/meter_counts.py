"""Count a fast new flow without waiting for a full switch to refresh its counters.

Meters are read live, and a port's report meters count every packet that is offered to them. So
while one flow is all that a port reports, they count that flow. They cannot tell its kinds of
packet apart, nor count its answers, and so are believed only of a flow that holds no conversation.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.flows.rates import SHORTEST_WINDOW, SLACK_PACKETS, Measured
from sdn_guard.core.flows.readings import NO_PORTS, RX_PACKETS, SECONDS, MeterReading, PortReading
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import TCP, Counter, Packet, Port, Special

REPORTS_TO_BEGIN = 7  # after the one that gave the flow its entries
SPELL_SECONDS = 0.5
SIZE_TOLERANCE = 0.1  # beyond it, the meters have counted packets that were never reported


class _Reading(NamedTuple):
    time: float
    ports: PortReading
    meters: MeterReading


@dataclass
class _Spell:
    """What a port has reported of its newest flow, or pool."""

    row: int
    handle: int
    first_seen: float
    began: float  # when it had sent enough to be worth counting
    reports: int = 0
    reports_read: int = 0  # by the last reading
    octets: int = 0
    # Whether it has had to itself the meter of uncounted packets (True), and that of samples.
    meters: set[bool] = field(default_factory=lambda: {True, False})

    @property
    def size(self) -> float:
        return self.octets / self.reports

    def offered(self, port_number: int, earlier: MeterReading, later: MeterReading) -> float:
        """The packets that its meters have gained, if they can all have been its own."""
        own = {(port_number, meter) for meter in self.meters} & earlier.keys() & later.keys()
        packets, octets = sum((np.subtract(later[key], earlier[key]) for key in own), np.zeros(2))
        return float(packets * (abs(octets - packets * self.size) < SIZE_TOLERANCE * octets))


class MeterCounts:
    def __init__(self, table: FlowTable) -> None:
        self._table = table
        self._spells: dict[Port, _Spell] = {}
        self._earlier: dict[int, _Reading] = {}  # by switch

    def see(
        self, packet: Packet, row: int, is_uncounted: bool, may_begin: bool, now: float
    ) -> bool:
        """Says whether this flow must now be sampled, and its switch's meters read."""
        table, port = self._table, packet.flow.port
        spell = self._spells.get(port)
        is_its_own = spell is not None and spell.handle == table.handle[row]
        if is_its_own or may_begin:  # what a flow has shown outlasts the loss of its spell
            table.kinds_reported[row] |= 1 << packet.signature.counter
        if spell is None or not is_its_own:
            is_taken = spell and now < spell.began + SPELL_SECONDS and self._shares(spell)
            if is_taken or not (may_begin and self._is_eligible(row, now)):
                self.see_another(port, is_uncounted)
                return False
            spell = self._spells[port] = _Spell(row, int(table.handle[row]), now, now)
        spell.reports += 1
        spell.octets += packet.size
        if spell.reports != REPORTS_TO_BEGIN:
            return False
        spell.began = now
        return self._shares(spell) is not None

    def see_another(self, port: Port, is_uncounted: bool) -> None:
        if spell := self._spells.get(port):
            # A counted packet may have come through either meter: it may be from a new host.
            spell.meters -= {True, is_uncounted}

    def measure(
        self, switch: int, ports: PortReading, meters: MeterReading, shortest: float, now: float
    ) -> Measured | None:
        """The rates since the last reading, if that was at least `shortest` seconds ago."""
        earlier = self._earlier.get(switch, _Reading(-math.inf, NO_PORTS, {}))
        if now - earlier.time < shortest:
            return None
        self._earlier[switch] = _Reading(now, ports, meters)
        port_gain, found = ports.since(earlier.ports), []
        for slot, number in enumerate(ports.numbers.tolist()):
            spell = self._spells.get(Port(switch, number))
            if not (
                spell and now < spell.began + SPELL_SECONDS and (shares := self._shares(spell))
            ):
                continue
            reports, spell.reports_read = spell.reports - spell.reports_read, spell.reports
            if reports < REPORTS_TO_BEGIN / 2 or now < spell.first_seen + SHORTEST_WINDOW:
                continue
            if spell.began > earlier.time:  # its reports so far are the least that it has sent
                packets, seconds = float(reports), max(now - spell.first_seen, shortest)
            else:
                carried, seconds = port_gain[slot, [RX_PACKETS, SECONDS]]
                # A switch that has stalled catches up in a rush, which the port did not see.
                offered = spell.offered(number, earlier.meters, meters)
                packets = min(offered, carried + SLACK_PACKETS)
            if packets > 0 and seconds > 0:
                rates = np.multiply(shares, packets / seconds)
                found.append((spell.row, slot, seconds, rates, spell.size))
        if not found:
            return None
        rows, slots, windows, rates, sizes = map(np.array, zip(*found, strict=True))
        return Measured(
            switches=[switch],
            rows=rows,
            switch_place=np.zeros_like(rows),
            seconds=windows,
            rates=rates,
            packet_rate=rates.sum(axis=1),
            byte_rate=rates.sum(axis=1) * sizes,
            is_recounted=np.zeros(len(rows), np.bool_),
            port_slot=slots,
            port_totals=ports.totals,
            port_gain=port_gain,
        )

    def sweep(self, now: float) -> None:
        oldest = now - SPELL_SECONDS
        self._spells = {port: s for port, s in self._spells.items() if s.began > oldest}
        self._earlier = {switch: e for switch, e in self._earlier.items() if e.time > oldest}

    def _is_eligible(self, row: int, now: float) -> bool:
        table = self._table
        is_new = now < table.installed_at[row] + SPELL_SECONDS
        return bool(is_new and table.spoke_first[row] and table.protocol[row] < Special.FRAGMENT)

    def _shares(self, spell: _Spell) -> list[float] | None:
        """The least share of its packets that each Counter has. None for a conversation."""
        table, row = self._table, spell.row
        if spell.reports < REPORTS_TO_BEGIN or table.handle[row] != spell.handle:
            return None
        reported = int(table.kinds_reported[row])
        kinds = {each for each in Counter if reported >> each & 1}
        is_one_way = table.protocol[row] != TCP and table.opposite[table.direction[row]] == NOBODY
        if kinds == {Counter.PLAIN} and is_one_way:
            kind = Counter.PLAIN
        elif kinds - {Counter.RESET} == {Counter.REQUEST}:
            if table.packets[row, Counter.PLAIN]:
                return None
            kind = Counter.REQUEST
        else:
            return None
        # A meter lets through the first of a pair, but a request leads to one reset at most.
        return [(each is kind) / len(kinds) for each in Counter]
