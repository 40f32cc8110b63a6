"""What one switch's port counters say by themselves, between readings of its flows."""

import math
from typing import NamedTuple

from sdn_guard.core.flows.readings import (
    PORT_COLUMNS,
    RX_BYTES,
    RX_PACKETS,
    SECONDS,
    TX_BYTES,
    TX_PACKETS,
    PortReading,
)

# Packets/s (lab): a port is busy from this rate on. That decides only how often it is read.
BUSY_PACKET_RATE = 150.0
# Ratio (lab): a port surges when it carries this many times its usual rate, and a busy rate more.
SURGE_RATIO = 2
# Share (lab): the weight of the latest reading in a port's usual rate.
WEIGHT_OF_A_READING = 0.3
# Seconds (lab): two readings that arrive together must not look like a burst.
LEAST_SECONDS = 0.025
# Readings (lab): a port's sending rate is taken over at least this many.
READINGS_IN_A_RATE = 10
_UNKNOWN = [math.nan] * len(PORT_COLUMNS)


class Activity(NamedTuple):
    """Of the edge ports, since the last reading."""

    packets_received: float
    is_busy: bool
    has_surged: bool


class Delivered(NamedTuple):
    """A port's running total of bytes, and the switch's time when it was read. NaN if unknown."""

    octets: float = math.nan
    seconds: float = math.nan


class PortTraffic:
    """Keeps each edge port's usual rate, and says when one is busy or surges.

    In plain Python: this runs for every reply, and on so few numbers NumPy is slower.
    """

    def __init__(self) -> None:
        self.edge_ports: set[int] = set()
        self._totals: dict[int, list[float]] = {}
        self._usual_rates: dict[int, float] = {}
        self._delivered: dict[int, float] = {}
        self._readings = 0
        self._older = self._old = self._totals  # those of every tenth reading

    def set_edge(self, number: int, is_edge: bool) -> None:
        if is_edge:
            self.edge_ports.add(number)
        else:
            self.edge_ports.discard(number)

    def delivered(self, number: int) -> Delivered:
        """What an edge port has carried in the direction that was the busier in each reading.

        An internal port may count the other way round, and must not seem to be losing packets.
        On a link that is full, the way to the host is the busier one in any case.
        """
        seconds = self._totals.get(number, _UNKNOWN)[SECONDS]
        return Delivered(self._delivered.get(number, math.nan), seconds)

    def sending_rates(self) -> dict[int, float]:
        """The bytes a second that each edge port has lately sent to its hosts."""
        rates = {}
        for number in self.edge_ports & self._totals.keys() & self._older.keys():
            latest, earlier = self._totals[number], self._older[number]
            seconds = max(latest[SECONDS] - earlier[SECONDS], LEAST_SECONDS)
            rates[number] = (latest[TX_BYTES] - earlier[TX_BYTES]) / seconds
        return rates

    def update(self, ports: PortReading) -> Activity:
        earlier, usual_rates, delivered = self._totals, {}, {}
        packets, is_busy, has_surged = 0.0, False, False
        self._totals = dict(zip(ports.numbers.tolist(), ports.totals.tolist(), strict=True))
        for number in self.edge_ports & self._totals.keys():
            totals, last = self._totals[number], earlier.get(number, _UNKNOWN)
            received, rate = _traffic(totals, last)
            octets = max(totals[TX_BYTES] - last[TX_BYTES], totals[RX_BYTES] - last[RX_BYTES])
            delivered[number] = self._delivered.get(number, 0.0) + octets if octets >= 0 else 0.0
            packets += received
            usual = self._usual_rates.get(number, 0.0)
            usual_rates[number] = usual + WEIGHT_OF_A_READING * (rate - usual)
            if rate >= BUSY_PACKET_RATE:
                is_busy = True
                has_surged |= rate >= SURGE_RATIO * usual + BUSY_PACKET_RATE
        self._usual_rates, self._readings = usual_rates, self._readings + 1
        self._delivered = delivered
        if not self._readings % READINGS_IN_A_RATE:
            self._older, self._old = self._old, self._totals
        return Activity(packets, is_busy, has_surged)


def _traffic(totals: list[float], earlier: list[float]) -> tuple[float, float]:
    """The packets that a port has received since, and the rate of its busier direction."""
    received = totals[RX_PACKETS] - earlier[RX_PACKETS]
    sent = totals[TX_PACKETS] - earlier[TX_PACKETS]
    seconds = totals[SECONDS] - earlier[SECONDS]
    if received >= 0 and seconds >= 0:
        return received, max(received, sent) / max(seconds, LEAST_SECONDS)
    # A port with no counters cannot show that it is quiet. Otherwise it is new, or was reset.
    has_none = math.isnan(totals[RX_PACKETS] + totals[SECONDS])
    return received if received > 0 else 0, BUSY_PACKET_RATE * has_none
