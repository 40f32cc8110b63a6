"""Turn running totals into rates that survive what switches and networks do to them.

Time comes from the switch's clock, so a late or lost reply only makes a longer window.
Flow counters are cached and port counters are live, so the ports check the flows: where a port
moved and none of its flows did, the reading is stale and is not a rate of zero; and the
catch-up that follows a stale reading is cut down to what the port really carried.

An internal port of the kernel datapath counts as its host does, so what comes in is its "tx".
OpenFlow does not say which ports those are, and so either direction may be the one that counts.
"""

from dataclasses import dataclass

import numpy as np

from sdn_guard.core.arrays import Bools, Floats, Ints, untouched_zeros
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.flows.readings import (
    NO_PORTS,
    PORT_COLUMNS,
    RX_PACKETS,
    SECONDS,
    TX_PACKETS,
    FlowReading,
    PortReading,
    Readings,
    port_among,
)
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import Counter

# Seconds (Open vSwitch): its clock ticks in milliseconds, so a shorter window is too coarse.
SHORTEST_WINDOW = 0.02
# Seconds (Open vSwitch): it refreshes its counters every 0.5 s, so none is stale for this long.
CACHE_SECONDS = 0.75
# Packets (lab): a port may count this many that its flows do not, between refresh and reading.
SLACK_PACKETS = 4
# Ratio (lab): flows and their port are read at different moments, and may differ by this much.
AGREEMENT_RATIO = 2
# Which of a port's counters moved with its flows in their last window. Neither, if they were quiet.
_NEITHER, _RX, _TX = range(3)
_UNKNOWN_PORT = np.full((1, len(PORT_COLUMNS)), np.nan)


@dataclass(frozen=True)
class Measured:
    """The flows for which a poll gave a valid window."""

    switches: list[int]
    rows: Ints
    switch_place: Ints  # of each flow's switch in `switches`
    seconds: Floats
    rates: Floats  # packets per second, one column per Counter
    packet_rate: Floats
    byte_rate: Floats
    is_recounted: Bools
    port_slot: Ints  # each flow's row in the next two
    port_totals: Floats
    port_gain: Floats


class RateMeter:
    """Keeps the last reading of each flow and port, and gives the rates since then."""

    def __init__(self, table: FlowTable) -> None:
        self._table = table
        self._ports: dict[int, PortReading] = {}
        self._inbound: dict[int, Ints] = {}  # for each of those ports: _NEITHER, _RX or _TX
        self.packets = table.flows.column(np.float64, len(Counter))
        self.octets = table.flows.column(np.float64)
        self.age = table.flows.column(np.float64)  # of its PLAIN entry
        self._sum_of_ages = table.flows.column(np.float64)
        self._was_counted_by_meters = table.flows.column(np.bool_)
        self._places = untouched_zeros(np.int32, table.limit + 1)  # all zeros between uses

    def note_counted_by_meters(self, rows: list[int]) -> None:
        """These flows' next windows will hold packets that have been weighed already."""
        self._was_counted_by_meters[rows] = True

    def forget_switch(self, switch: int) -> None:
        self._ports.pop(switch, None)
        self._inbound.pop(switch, None)

    def measure(self, readings: Readings) -> Measured:
        table, switches = self._table, sorted(readings)
        flows = FlowReading.joined([readings[switch][0] for switch in switches])
        ports = PortReading.joined([readings[switch][1] for switch in switches])
        earlier = PortReading.joined([self._ports.get(switch, NO_PORTS) for switch in switches])
        rows, packets, octets, age, sum_of_ages = self._by_flow(flows)
        last_age = self.age[rows]
        gained = packets - self.packets.take(rows, axis=0)
        gained_octets, seconds = octets - self.octets[rows], age - last_age

        # A flow's entries are installed together, so a reset of any one spoils its window.
        went_back = row_sums(np.fmin(gained, 0)) < 0
        went_back |= (
            np.fmin(np.fmin(gained_octets, seconds), sum_of_ages - self._sum_of_ages[rows]) < 0
        )
        total = row_sums(gained)
        # Some switches count packets and not bytes, so only the packets must be there.
        usable = ~went_back & ~np.isnan(total) & (seconds >= SHORTEST_WINDOW)

        place = np.array(switches[:-1], np.uint64).searchsorted(table.switch[rows])
        slot = ports.slots(port_among(place, table.port[rows]))
        port_gain = np.concatenate([ports.since(earlier), _UNKNOWN_PORT])
        port_seconds = port_gain[:, SECONDS][slot]
        # A rule that was reinstalled unnoticed has restarted its clock. The port's has run on.
        seconds = np.fmax(seconds, port_seconds * (last_age > 0))
        in_port_window = total * np.fmin(1, port_seconds / np.maximum(seconds, SHORTEST_WINDOW))
        counted = np.bincount(slot, np.where(usable, in_port_window, 0), minlength=len(port_gain))
        carried = np.maximum(port_gain[:, RX_PACKETS], port_gain[:, TX_PACKETS])
        scale = np.fmin(1.0, (carried + SLACK_PACKETS) / np.maximum(counted, 1))
        usable &= ~self._hold_stale_ports(readings, earlier, ports, port_gain, counted)[slot]

        moved_on = np.flatnonzero(usable | went_back)
        moved_rows = rows[moved_on]
        for state, reading in (
            *((self.packets, packets), (self.octets, octets)),
            *((self.age, age), (self._sum_of_ages, sum_of_ages)),
        ):
            state[moved_rows] = reading.take(moved_on, axis=0)

        keep = np.flatnonzero(usable)
        per_second = scale[slot[keep]] / seconds[keep]
        is_recounted = self._was_counted_by_meters[rows[keep]]
        self._was_counted_by_meters[rows[keep[is_recounted]]] = False
        return Measured(
            switches=switches,
            rows=rows[keep],
            switch_place=place[keep],
            seconds=seconds[keep],
            rates=gained.take(keep, axis=0) * per_second[:, None],
            packet_rate=total[keep] * per_second,
            byte_rate=gained_octets[keep] * per_second,
            is_recounted=is_recounted,
            port_slot=slot[keep],
            port_totals=np.concatenate([ports.totals, _UNKNOWN_PORT]),
            port_gain=port_gain,
        )

    def _hold_stale_ports(
        self,
        readings: Readings,
        earlier: PortReading,
        ports: PortReading,
        gain: Floats,
        counted: Floats,
    ) -> Bools:
        """Keep this reading of each port, or the earlier one if its flows are stale. Says which."""
        switches = sorted(readings)
        known = [self._inbound[switch] for switch in switches if switch in self._inbound]
        slots = np.append(earlier.slots(ports.numbers), len(earlier.numbers))
        was_inbound = np.concatenate([*known, [_NEITHER]])[slots]
        stale = (counted == 0) & _has_taken_packets(gain, was_inbound)
        stale &= gain[:, SECONDS] < CACHE_SECONDS
        inbound = np.where(stale, was_inbound, _inbound(gain, counted)).astype(np.intp)
        held, start = np.where(stale[:-1, None], earlier.lookup(ports.numbers), ports.totals), 0
        for switch in switches:
            numbers = readings[switch][1].numbers
            its_own = slice(start, start := start + len(numbers))
            self._ports[switch] = PortReading(numbers, held[its_own].copy())
            self._inbound[switch] = inbound[its_own].copy()
        is_stale: Bools = stale
        return is_stale

    def _by_flow(self, flows: FlowReading) -> tuple[Ints, Floats, Floats, Floats, Floats]:
        """For each flow, in the table's order: its row, packets by Counter, bytes, age and ages.

        A counter with no entry reads as zero.
        """
        entry_rows = self._table.rows_of(flows.handle)
        entry_rows[flows.counter >= len(Counter)] = NOBODY
        is_plain = (flows.counter == Counter.PLAIN) & (entry_rows != NOBODY)
        # A switch dumps in no useful order, and in the table's order memory is read far faster.
        rows = np.sort(entry_rows[is_plain])
        count = len(rows) + 1  # place 0 collects the entries of no flow
        self._places[rows] = np.arange(1, count)
        places = self._places[entry_rows].astype(np.intp)
        self._places[rows] = 0
        packets, age = np.zeros((count, len(Counter))), np.zeros(count)
        packets.reshape(-1)[places * len(Counter) + flows.counter % len(Counter)] = flows.packets
        age[places * is_plain] = flows.age
        octets, ages = (
            np.bincount(places, each, count).astype(float, copy=False)
            for each in (flows.octets, flows.age)
        )
        return rows, packets[1:], octets[1:], age[1:], ages[1:]


def _inbound(gain: Floats, counted: Floats) -> Ints:
    """Which of each port's counters has the packets that its flows have counted."""
    received, sent = gain[:, RX_PACKETS], gain[:, TX_PACKETS]
    is_reversed = np.minimum(counted, sent) > AGREEMENT_RATIO * received + SLACK_PACKETS
    inbound: Ints = np.where(counted > SLACK_PACKETS, np.where(is_reversed, _TX, _RX), _NEITHER)
    return inbound


def _has_taken_packets(gain: Floats, was_inbound: Ints) -> Bools:
    """Whether packets have surely come in at each port, whichever way round it counts."""
    has_received, has_sent = (gain[:, each] > SLACK_PACKETS for each in (RX_PACKETS, TX_PACKETS))
    has_taken: Bools = np.where(
        was_inbound == _TX, has_sent, has_received & (has_sent | (was_inbound == _RX))
    )
    return has_taken


def row_sums(matrix: Floats) -> Floats:
    # Several times faster than sum(axis=1) on narrow matrices.
    sums: Floats = np.einsum("ij->i", matrix)
    return sums
