"""From a window of flows to those that are flooding."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from sdn_guard.core.detection import suppression
from sdn_guard.core.detection.evidence import ALERT_LEVEL, Evidence
from sdn_guard.core.features.columns import (
    FEATURE_SET,
    LIVE_FEATURES,
    UNWANTED_RATES,
    feature_matrix,
)
from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.admission import Admission
from sdn_guard.core.flows.readings import Ints
from sdn_guard.core.identities import Counter, Flow, address_text, packet_name
from sdn_guard.detectors.model import Condition, Model
from sdn_guard.detectors.model_file import check_live, load_model

FLOWS_PER_SWITCH = 256  # in a verdict; the rest keep their evidence, and come up in the next polls
# A window holds a few dozen packets, so a steady stream often reads a third too fast. A row that
# would be benign at this share of its rates is doubtful, and weighs little.
JITTER, WEIGHT_OF_A_DOUBT = 0.72, 0.3


def load_live_model(
    path: Path, services: Collection[str] = (), categories: Collection[str] = ()
) -> Model:
    model = load_model(path).adapted(services, categories)
    check_live(model, path, FEATURE_SET, LIVE_FEATURES)
    return model


@dataclass(frozen=True)
class Alert:
    flow: Flow
    counter: Counter  # the packets that make the flood; PLAIN if it is not one special kind
    packet_rate: float
    conditions: list[Condition]
    is_proven_alone: bool  # by this flow's own record, and not only by its source's
    is_refused: bool = False  # its receiver's errors are the chief sign against it
    kind: str | None = None  # with the most evidence against its source, if the model has kinds

    def __str__(self) -> str:
        direction = self.flow.direction
        return (
            f"{self.flow.source}: {packet_name(direction.protocol, self.counter)} flood on "
            f"{address_text(direction.destination)} at {self.packet_rate:,.0f} packets/s, "
            f"because {' and '.join(map(str, self.conditions))}"
            f"{f', which looks like {self.kind}' * bool(self.kind)}"
        )


@dataclass(frozen=True)
class Verdict:
    suspects: list[int]  # rows
    alerts: list[Alert]
    watch: set[int]  # switches to read again soon


class FloodDetector:
    def __init__(self, model: Model, admission: Admission, limit: int) -> None:
        self._admission, self._limit = admission, limit
        self._against_sources, self._against_flows = Evidence(limit), Evidence(limit)
        self._convicted_at = np.zeros(limit + 1)
        self.use(model)

    def use(self, model: Model) -> None:
        self._model = model
        is_rate = np.isin(model.features, [*UNWANTED_RATES, "pktrate"])
        self._slower = np.where(is_rate, JITTER, 1).astype(np.float32)
        self._by_kind = {kind: Evidence(self._limit) for kind in model.kinds}

    def judge(self, window: Window, spares: Callable[[int], bool]) -> Verdict:
        table, now = window.table, window.now
        matrix = feature_matrix(window, self._model.features)
        scores = self._model.attack_scores(matrix)
        at: Ints = np.flatnonzero(scores > 0.5)
        if not len(at):
            return Verdict([], [], set())

        unread = suppression.peers_of(window, at[suppression.peer_is_unread(window, at)])
        watch = set(np.unique(table.switch[unread]).tolist())
        at = at[~suppression.is_suppressed(window, at, self._admission)]
        watch |= window.switches_of(window.unblocked(at[window.is_recounted[at]]))
        at = at[~window.is_recounted[at]]
        is_doubtful = self._model.attack_scores(matrix[at] * self._slower) <= 0.5
        scores[at[is_doubtful]] *= WEIGHT_OF_A_DOUBT
        at = at[np.lexsort((-window.packet_rate[at], -scores[at]))]
        rows, seconds = window.rows[at], window.seconds[at]

        # A source answers for its worst flow.
        sources, worst, owner = np.unique(
            table.source[rows], return_index=True, return_inverse=True
        )
        generations = table.source_tenant[sources]
        levels = self._against_sources.add(
            sources, generations, scores[at[worst]], seconds[worst], now
        )
        own_levels = self._against_flows.add(rows, table.handle[rows], scores[at], seconds, now)
        kinds: list[str | None] = [None] * len(sources)
        if self._by_kind and len(sources):
            shares = self._model.kind_shares(matrix[at[worst]]).T * scores[at[worst]]
            kind_levels = [
                evidence.add(sources, generations, share, seconds[worst], now)
                for evidence, share in zip(self._by_kind.values(), shares, strict=True)
            ]
            kinds = np.array(list(self._by_kind))[np.argmax(kind_levels, axis=0)].tolist()

        urgent = np.lexsort((self._convicted_at[rows], table.blocked_until(rows)))

        def first_of(indices: Ints) -> list[int]:
            chosen: list[int] = []
            places = window.switch_place[at[indices]]
            for place in np.unique(places):
                liable = (i for i in indices[places == place] if not spares(int(rows[i])))
                chosen += islice(liable, FLOWS_PER_SWITCH)
            return chosen

        guilty = first_of(urgent[levels[owner][urgent] >= ALERT_LEVEL])
        suspects = list(dict.fromkeys(first_of(urgent) + guilty))
        self._convicted_at[rows[guilty]] = now
        watch |= window.switches_of(window.unblocked(at[suspects]))
        alerts = [
            Alert(
                table.flows.key(int(rows[index])),
                _guilty_counter(window, int(at[index])),
                float(window.packet_rate[at[index]]),
                self._model.conditions(matrix[at[index]]),
                bool(own_levels[index] >= ALERT_LEVEL),
                bool(window.refused_rate[at[index]] >= max(window.unwanted_rate[at[index]], 1)),
                kinds[owner[index]],
            )
            for index in guilty
        ]
        return Verdict(rows[suspects].tolist(), alerts, watch)


def _guilty_counter(window: Window, at: int) -> Counter:
    """The first kind of packet that is frequent enough to account for the flood."""
    unwanted = window.unwanted_rate[at] or window.packet_rate[at]
    for counter in (Counter.REQUEST, Counter.ACCEPT, Counter.RESET):
        if window.rates[at, counter] >= 0.45 * unwanted:
            return counter
    return Counter.PLAIN
