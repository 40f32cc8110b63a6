"""What a flow's packets have in common, from a short sample that is taken before any suspicion."""

from collections import Counter as Tally
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sdn_guard.core.arrays import Floats, Ints
from sdn_guard.core.commands import Command
from sdn_guard.core.flows.samples import ENOUGH, FRESH_SECONDS, SAMPLE_SIZE, Purpose, Samples
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import TCP, UDP, Counter, Packet
from sdn_guard.core.token_bucket import TokenBucket

# Surveys (lab): each changes a switch's entries twice, so the whole network has this pace: once
# for flows that are new or have grown, and once more for all others.
SURVEYS_PER_SECOND, SURVEY_BURST = 8, 32
# Seconds, and ratio (lab): a flow is surveyed again after the first, or once its rate has grown
# by the second.
SURVEY_LASTS_SECONDS, GROWTH = 10.0, 2
# Numbers (protocol): ports wrap round at this.
PORT_SPACE = 1 << 16


class Shares(NamedTuple):
    """Each from 0 to 1, and 0 until it is known. features/columns.py gives the formulas."""

    void: Floats
    port: Floats
    repeat: Floats
    one_payload: Floats
    rising: Floats


def repeats_among(packets: Sequence[Packet]) -> tuple[list[Packet], int]:
    """Those with the commonest payload and destination, and how many were compared.

    Of UDP, only the first from each source port is: a real stream may well repeat itself.
    """
    if packets and packets[0].flow.direction.protocol == UDP:
        firsts: dict[int | None, Packet] = {}
        for packet in packets:
            firsts.setdefault(packet.signature.source_port, packet)
        packets = list(firsts.values())
    kinds = [(packet.digest, packet.flow.direction.destination) for packet in packets]
    commonest = Tally(kind for kind in kinds if kind[0] is not None).most_common(1)
    if not commonest or commonest[0][1] < ENOUGH:
        return [], len(packets)
    alike = (each for each, kind in zip(packets, kinds, strict=True) if kind == commonest[0][0])
    return list(alike), len(packets)


def _shares_of(packets: Sequence[Packet]) -> list[float]:
    repeats, compared = repeats_among(packets)
    ports = [packet.signature.source_port or 0 for packet in repeats]
    steps = [(later - earlier) % PORT_SPACE for earlier, later in pairwise(ports)]
    return [
        sum(packet.is_void for packet in packets) / len(packets),
        (len({packet.signature for packet in packets}) - 1) / (len(packets) - 1),
        len(repeats) / len(packets),
        len(repeats) / compared,
        sum(step < PORT_SPACE - step for step in steps) / max(len(steps), 1),
    ]


class Surveys:
    """Samples each busy flow now and then, and keeps the Shares of its latest samples."""

    def __init__(self, table: FlowTable, samples: Samples) -> None:
        self._table, self._samples = table, samples
        self._shares = table.flows.column(np.float16, len(Shares._fields))
        self._is_known = table.flows.column(np.bool_)
        self._asked_at = table.flows.column(np.float64)
        self._rate_then = table.flows.column(np.float32)
        self._for_news, self._for_routine = (
            TokenBucket(SURVEYS_PER_SECOND, SURVEY_BURST) for _ in range(2)
        )
        self._meterless: set[int] = set()

    def note_no_meters(self, switch: int) -> None:
        """Without a meter, a fast stream's sample would be the whole stream."""
        self._meterless.add(switch)

    def forget_switch(self, switch: int) -> None:
        self._meterless.discard(switch)

    def begin(self, rows: Ints, rates: Floats, seconds: Floats, now: float) -> list[Command]:
        """Sample those of these flows that are due, the fastest first."""
        # One packet in a short window is no rate.
        at = np.flatnonzero((rates - 1 / seconds) * FRESH_SECONDS > ENOUGH)
        if self._meterless:
            meterless = np.array([*self._meterless], np.uint64)
            at = at[~np.isin(self._table.switch[rows[at]], meterless)]
        rows, rates = rows[at], rates[at]
        has_grown = rates > GROWTH * self._rate_then[rows]
        lasts = np.where(self._is_known[rows], SURVEY_LASTS_SECONDS, FRESH_SECONDS)
        is_stale = (now - self._asked_at[rows] > lasts) & ~has_grown
        commands: list[Command] = []
        for pace, wanting in (
            (self._for_news, rates * has_grown),
            (self._for_routine, rates * is_stale),
        ):
            while pace.has_token(now) and wanting.any() and pace.take(now):
                row, rate = int(rows[first := wanting.argmax()]), float(wanting[first])
                wanting[first], self._asked_at[row], self._rate_then[row] = 0, now, rate
                needed = min(SAMPLE_SIZE / rate, FRESH_SECONDS)
                commands += self._samples.watch(row, Purpose.SURVEY, now, needed)
        return commands

    def read_samples(self, now: float) -> None:
        for flow in self._samples.take_grown():
            counters = [Counter.REQUEST] if flow.direction.protocol == TCP else Counter
            packets = max((self._samples.of_flow(flow, each, now) for each in counters), key=len)
            if len(packets) >= ENOUGH and (row := self._table.flows.number(flow)):
                self._shares[row], self._is_known[row] = _shares_of(packets), True

    def shares(self, rows: Ints) -> Shares:
        shares = np.zeros((len(Shares._fields), len(rows)), np.float32)
        at = np.flatnonzero(self._is_known[rows])
        shares[:, at] = self._shares[rows[at]].T
        return Shares._make(shares)
