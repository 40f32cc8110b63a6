"""For each TCP segment, what its connection has carried so far, in both directions."""

from collections import OrderedDict

import numpy as np

from sdn_guard.captures.matching import Sorted, address_keys, mixed
from sdn_guard.core.arrays import Floats
from sdn_guard.core.identities import TCP
from sdn_guard.core.network.packet_classes import FIN, RST, SYN

FIELDS = tuple(
    f"session_{name}"
    for name in (
        "seconds",
        "gap_seconds",
        "packets",
        "bytes",
        "own_packets",
        "syns",
        "resets",
        "fins",
    )
)
MAX_SESSIONS, IDLE_SECONDS = 200_000, 300.0


class Sessions:
    def __init__(self) -> None:
        self._sessions: OrderedDict[int, list[float]] = OrderedDict()  # the idlest first

    def statistics(self, found: Sorted) -> Floats:
        datagrams = found.datagrams
        at = np.flatnonzero(datagrams.carries(TCP))
        near = mixed(address_keys(found.sources), datagrams.whole("tcp_from_port"))[at]
        far = mixed(address_keys(found.destinations), datagrams.whole("tcp_to_port"))[at]
        columns = near ^ far, near < far, found.packets.time[at], datagrams.length[at]
        statistics = np.full((len(found.protocol), len(FIELDS)), np.nan)
        segments = zip(
            *(c.tolist() for c in (*columns, datagrams.whole("tcp_flags")[at])), strict=True
        )
        statistics[at] = np.reshape([self._follow(*each) for each in segments], (-1, len(FIELDS)))
        return statistics

    def _follow(self, key: int, side: bool, now: float, size: int, flags: int) -> list[float]:
        earlier = self._sessions.pop(key, None)
        if earlier is None or now - earlier[1] > IDLE_SECONDS:
            earlier = [now, now, 0, 0, 0, 0, 0, 0]
        began, last, *counts = earlier
        gains = (size, not side, side, *(bool(flags & flag) for flag in (SYN, RST, FIN)))
        octets, *sides, syns, resets, fins = counts = [
            a + b for a, b in zip(counts, gains, strict=True)
        ]
        self._sessions[key] = [began, now, *counts]
        if len(self._sessions) > MAX_SESSIONS:
            self._sessions.popitem(last=False)
        return [now - began, now - last, sum(sides), octets, sides[side], syns, resets, fins]
