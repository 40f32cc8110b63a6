"""From a window of flows to the sources that are flooding."""

from dataclasses import dataclass
from ipaddress import ip_address

import numpy as np

from sdn_guard.detectors.model_file import ATTACK, Model
from sdn_guard.detectors.tree import Condition
from sdn_guard.features.columns import feature_matrix
from sdn_guard.features.window import Window
from sdn_guard.identities import PROTOCOL_NAMES, TCP, Counter, Flow
from sdn_guard.response.evidence import CONVICTION, Evidence

CONVICTIONS_PER_POLL = 256  # the rest keep their evidence, and come up in the next polls


@dataclass(frozen=True)
class Conviction:
    flow: Flow
    kind: str
    packet_rate: float
    conditions: list[Condition]

    def __str__(self) -> str:
        return (
            f"{self.flow.source}: {self.kind} flood on "
            f"{ip_address(self.flow.direction.destination)} at {self.packet_rate:,.0f} packets/s, "
            f"because {' and '.join(map(str, self.conditions))}"
        )


@dataclass(frozen=True)
class Verdict:
    convictions: list[Conviction]
    watch: set[int]  # switches to read again soon


class Judge:
    def __init__(self, model: Model, source_limit: int) -> None:
        self._model = model
        self._evidence = Evidence(source_limit)

    def judge(self, window: Window) -> Verdict:
        table = window.table
        matrix = feature_matrix(window, self._model.features)
        scores = self._model.predict_proba(matrix)[:, ATTACK]
        suspects = np.flatnonzero(scores > 0.5)
        if not len(suspects):
            return Verdict([], set())

        unread = window.peers(suspects[window.peer_is_unread(suspects)])
        watch = set(np.unique(table.switch[unread]).tolist())
        # Whatever model is loaded, a victim's replies are never held against it.
        suspects = suspects[~window.is_excused(suspects)]

        # Each source answers for its worst flow.
        rates = window.packet_rate
        suspects = suspects[np.lexsort((-rates[suspects], -scores[suspects]))]
        sources, first = np.unique(table.source[window.rows[suspects]], return_index=True)
        suspects = suspects[first]
        levels = self._evidence.add(sources, scores[suspects], window.seconds[suspects], window.now)

        blocked_until = table.dropped_until[sources]
        if (blocked_until <= window.now).any():
            watch.add(window.switch)
        guilty = np.flatnonzero(levels >= CONVICTION)
        most_urgent = guilty[np.argsort(blocked_until[guilty])[:CONVICTIONS_PER_POLL]]
        convictions = []
        for at in suspects[most_urgent].tolist():
            flow = table.flows.key(int(window.rows[at]))
            conditions = self._model.conditions(matrix[at])
            convictions.append(Conviction(flow, _kind(window, at, flow), rates[at], conditions))
        return Verdict(convictions, watch)


def _kind(window: Window, at: int, flow: Flow) -> str:
    protocol = flow.direction.protocol
    if protocol == TCP and window.rates[at, Counter.REQUEST] > 0:
        return "SYN"
    return PROTOCOL_NAMES.get(protocol, f"IP protocol {protocol}")
