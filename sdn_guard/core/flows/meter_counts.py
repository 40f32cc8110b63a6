"""Count a fast new flow without waiting for its switch to refresh its counters.

Meters are read live, and a port's packet-in meters count every packet that is offered to them.
So while all of a port's packet-ins are from one flow, they count that flow. They cannot tell its
kinds of packet apart, nor count its answers, and so are believed only of a flow that holds no
conversation.

A full switch is slow to refresh, so any such flow is counted there. In other switches only a
flat-out one is, and only if no working program sends its kind of packet in bulk.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.flows.polling import Pace
from sdn_guard.core.flows.rates import SHORTEST_WINDOW, SLACK_PACKETS, Measured, RateMeter
from sdn_guard.core.flows.readings import (
    NO_PORTS,
    RX_PACKETS,
    SECONDS,
    TX_PACKETS,
    MeterReading,
    PortReading,
)
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import TCP, UDP, Counter, Packet, Port, Special

# Packet-ins (lab): a flow that causes this many, after the one that gave it entries, is fast.
PACKET_INS_TO_BEGIN = 7
# Packet-ins (lab): with fewer in a window, the meters have been counting something else.
PACKET_INS_IN_A_WINDOW = 4
# Seconds (lab): how long a flow is counted by meters.
COUNTING_SECONDS = 0.5
# Share of the bytes (lab): beyond it, the meters have counted packets of another size.
SIZE_TOLERANCE = 0.1
# Seconds (lab): a flat-out flow's first packet-ins come within one window of this length. It is
# read at that pace for at most the second time.
QUICK_WINDOW, QUICK_SECONDS = 0.008, 0.1
# Seconds (lab): a flat-out flow causes a packet-in at least this often, for as long as it lasts.
QUICK_GAP = 0.016
# Packets/s (lab): no client opens connections so fast before its first has been answered.
FLAT_OUT_RATE = 10_000
_NOTHING = np.array([0.0, 0.0])


class _Reading(NamedTuple):
    time: float
    ports: PortReading
    meters: MeterReading


_NEVER = _Reading(-math.inf, NO_PORTS, {})


@dataclass
class _Candidate:
    """The packet-ins of a port's newest flow, or aggregate."""

    row: int
    handle: int
    first_seen: float
    began: float  # when it had sent enough to be worth counting
    is_flat_out: bool
    packet_ins: int = 0
    packet_ins_read: int = 0  # by the last reading
    octets: int = 0
    last_seen: float = -math.inf
    asked_at: float = -math.inf  # for a quick reading
    # Whether it has had to itself the meter of uncounted packets (True), and that of samples.
    meters: set[bool] = field(default_factory=lambda: {True, False})

    @property
    def size(self) -> float:
        return self.octets / self.packet_ins

    def offered(self, port_number: int, earlier: MeterReading, later: MeterReading) -> float:
        """The packets that its meters have gained, if they can all have been its own."""
        own = {(port_number, meter) for meter in self.meters} & earlier.keys() & later.keys()
        packets, octets = sum((np.subtract(later[key], earlier[key]) for key in own), _NOTHING)
        return float(packets * (abs(octets - packets * self.size) < SIZE_TOLERANCE * octets))


class MeterCounts:
    """Follows one fast new flow at each port, and gives its rates."""

    def __init__(self, table: FlowTable, counters: RateMeter) -> None:
        self._table, self._counters = table, counters
        self._counters_seen = table.flows.column(np.uint8)  # a bit for each Counter
        self._candidates: dict[Port, _Candidate] = {}
        self._earlier: dict[int, _Reading] = {}  # by switch

    def see(self, packet: Packet, row: int, is_uncounted: bool, pace: Pace, now: float) -> bool:
        """Take note of a packet-in. Says whether to sample its flow and read the meters."""
        table, port = self._table, packet.flow.port
        candidate = self._candidates.get(port)
        is_its_own = candidate is not None and candidate.handle == table.handle[row]
        may_begin = pace is Pace.SLOW or (pace is Pace.QUICK and packet.is_void)
        if is_its_own or may_begin:  # what a flow has shown outlasts the loss of its place
            self._counters_seen[row] |= 1 << packet.signature.counter
        if candidate is None or not is_its_own:
            is_taken = (
                candidate and now < candidate.began + COUNTING_SECONDS and self._shares(candidate)
            )
            if is_taken or not (may_begin and self._is_eligible(row, now)):
                self.see_another(port, is_uncounted)
                return False
            candidate = _Candidate(row, int(table.handle[row]), now, now, pace is Pace.QUICK)
            self._candidates[port] = candidate
        candidate.packet_ins += 1
        candidate.octets += packet.size
        candidate.last_seen = now
        is_slow = (
            candidate.packet_ins <= PACKET_INS_TO_BEGIN and now > candidate.began + QUICK_WINDOW
        )
        if candidate.is_flat_out and (is_slow or not packet.is_void):
            del self._candidates[port]
            return False
        if candidate.packet_ins != PACKET_INS_TO_BEGIN:
            return False
        candidate.began = now
        return self._shares(candidate) is not None

    def take_reading_due(self, port: Port, now: float) -> bool:
        """Whether a flat-out flow at this port has gone a window without a reading."""
        candidate = self._candidates.get(port)
        if not (candidate and candidate.is_flat_out and now < candidate.began + QUICK_SECONDS):
            return False
        if now < candidate.asked_at + QUICK_WINDOW or self._shares(candidate) is None:
            return False
        candidate.asked_at = now
        return True

    def see_another(self, port: Port, is_uncounted: bool) -> None:
        if candidate := self._candidates.get(port):
            # A counted packet may have come through either meter: it may be from a new host.
            candidate.meters -= {True, is_uncounted}

    def measure(
        self, switch: int, ports: PortReading, meters: MeterReading, shortest: float, now: float
    ) -> Measured | None:
        """The rates since the last reading, if that was at least `shortest` seconds ago."""
        earlier = self._earlier.get(switch, _NEVER)
        if now - earlier.time < shortest:
            return None
        self._earlier[switch] = _Reading(now, ports, meters)
        port_gain, found = ports.since(earlier.ports), []
        for slot, number in enumerate(ports.numbers.tolist()):
            candidate = self._candidates.get(Port(switch, number))
            if not (
                candidate
                and now < candidate.began + COUNTING_SECONDS
                and (shares := self._shares(candidate))
            ):
                continue
            packet_ins, candidate.packet_ins_read = (
                candidate.packet_ins - candidate.packet_ins_read,
                candidate.packet_ins,
            )
            packets = seconds = 0.0
            if candidate.began <= earlier.time:
                received, sent, seconds = port_gain[slot, [RX_PACKETS, TX_PACKETS, SECONDS]]
                # A switch that has stalled catches up all at once, which the port did not see.
                offered = candidate.offered(number, earlier.meters, meters)
                packets = min(offered, max(received, sent) + SLACK_PACKETS)
            elif not candidate.is_flat_out:  # its packet-ins so far are the least that it has sent
                packets, seconds = float(packet_ins), max(now - candidate.first_seen, shortest)
            if candidate.is_flat_out:
                # Honest pings come in bursts. Bare SYNs and empty datagrams do not.
                is_icmp = self._table.protocol[candidate.row] not in (TCP, UDP)
                least = FLAT_OUT_RATE * max(seconds, QUICK_WINDOW) * is_icmp
                is_believed = packets >= least and now < candidate.last_seen + QUICK_GAP
            else:
                is_old_enough = now >= candidate.first_seen + SHORTEST_WINDOW
                is_believed = packet_ins >= PACKET_INS_IN_A_WINDOW and is_old_enough
            if is_believed and packets > 0 and seconds > 0:
                rates = np.multiply(shares, packets / seconds)
                found.append((candidate.row, slot, seconds, rates, candidate.size))
        if not found:
            return None
        rows, slots, windows, rates, sizes = (np.array(each) for each in zip(*found, strict=True))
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
        oldest = now - COUNTING_SECONDS
        self._candidates = {port: s for port, s in self._candidates.items() if s.began > oldest}
        self._earlier = {switch: e for switch, e in self._earlier.items() if e.time > oldest}

    def _is_eligible(self, row: int, now: float) -> bool:
        table = self._table
        is_new = now < table.installed_at[row] + COUNTING_SECONDS
        return bool(is_new and table.spoke_first[row] and table.protocol[row] < Special.FRAGMENT)

    def _shares(self, candidate: _Candidate) -> list[float] | None:
        """The least share of its packets that each Counter has. None for a conversation."""
        table, row = self._table, candidate.row
        if candidate.packet_ins < PACKET_INS_TO_BEGIN or table.handle[row] != candidate.handle:
            return None
        seen = int(self._counters_seen[row])
        kinds = {each for each in Counter if seen >> each & 1}
        is_one_way = table.protocol[row] != TCP and table.opposite[table.direction[row]] == NOBODY
        if kinds == {Counter.PLAIN} and is_one_way:
            kind = Counter.PLAIN
        elif kinds - {Counter.RESET} == {Counter.REQUEST}:
            if self._counters.packets[row, Counter.PLAIN]:
                return None
            kind = Counter.REQUEST
        else:
            return None
        # A meter lets through the first of a pair, but a request leads to one reset at most.
        return [(each is kind) / len(kinds) for each in Counter]
