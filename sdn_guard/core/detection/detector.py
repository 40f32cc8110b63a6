"""From a window of flows to those that are flooding."""

from collections.abc import Callable
from itertools import islice
from operator import itemgetter

import numpy as np

from sdn_guard.core.arrays import Bools, Floats, Ints, untouched_zeros
from sdn_guard.core.classifier import FLAGGED_SCORE, Classifier
from sdn_guard.core.detection import suppression
from sdn_guard.core.detection.alerts import Alert, Cause, Verdict
from sdn_guard.core.detection.evidence import (
    ALERT_LEVEL,
    BLATANT_RATE,
    WEIGHT_OF_THE_BLATANT,
    Evidence,
)
from sdn_guard.core.detection.scoring import Scorer
from sdn_guard.core.features.columns import SAMPLED_FEATURES, UNWANTED_RATES
from sdn_guard.core.features.surveys import Share
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.identities import Counter

# Flows, in one verdict (lab): the rest keep their evidence, and come up in the next polls.
FLOWS_PER_SWITCH = 256
# Share of its rates (lab): a short window, or a new flow's first ones, can read twice too fast.
# A row that would be benign at this share is doubtful.
JITTER = 0.5
# Share of its score (lab): what a doubtful row counts for, or else its window's seconds up to 1.
# A long window, as a slow controller has, holds too many packets to be that far off.
WEIGHT_OF_A_DOUBT = 0.3
# Packets/s, and packets (lab): so many unwanted ones burden nobody, and are no evidence. A window
# with fewer than the second beyond those counts for less, so that a slow flood must last.
HARMLESS_RATE, PACKETS_IN_A_FULL_WINDOW = 40.0, 15
# Share of the unwanted packets (lab): a SYN flood is half SYNs, and half its host's resets.
SHARE_OF_THE_FLOOD = 0.45


class FloodDetector:
    """Scores each flow with the model, and raises an alert once the evidence is enough."""

    def __init__(self, model: Classifier, tracker: Tracker) -> None:
        self._tracker, self._table, limit = tracker, tracker.table, tracker.table.limit
        self._against_sources, self._against_flows = Evidence(limit), Evidence(limit)
        self._alerted_at = untouched_zeros(np.float64, limit + 1)
        # When the evidence against each flow was last enough, whether or not it is spared.
        self.flooded_at = tracker.table.flows.column(np.float64)
        self.scorer = Scorer(tracker.table)
        self.use(model)

    def use(self, model: Classifier) -> None:
        is_sampled = not SAMPLED_FEATURES.keys().isdisjoint(model.features)
        self.reads_headers = is_sampled or bool(model.own_features)
        self._model = model = self.scorer.use(model)
        is_rate = np.isin(model.features, [*UNWANTED_RATES, "repeat_rate", "pktrate"])
        self._is_rate = is_rate & (not model.interval)
        self._apart_from_unwanted = ~np.isin(model.features, UNWANTED_RATES)
        self._by_kind = {kind: Evidence(self._table.limit) for kind in model.kinds}

    def detect(self, window: Window, spares: Callable[[int], bool]) -> Verdict:
        """Add a window to the evidence. `spares` says of a row that nothing may be done to it."""
        tracker, table, now = self._tracker, self._table, window.now
        matrix, scores = self.scorer.score(window)
        at: Ints = np.flatnonzero(scores > FLAGGED_SCORE)
        # Labels are noisy, so no score is 1. One as high as an alert's level counts in full.
        scores[at] = np.minimum(scores[at] / ALERT_LEVEL, 1) * _fullness(window, at)
        at = at[scores[at] > 0]
        if not len(at):
            return Verdict()

        peers = table.peers_of(window.rows[at])
        watch = set(table.switch[peers[suppression.peer_is_unread(window, at, peers)]].tolist())
        at = at[~suppression.is_suppressed(window, at, tracker)]
        watch |= window.switches_of(tracker.unblocked(window, at[window.is_recounted[at]]))
        at = at[~window.is_recounted[at]]
        # A switch that has stalled passes on its backlog, and a steady stream then looks fast.
        of_average = tracker.average_rate[window.rows[at]] / window.flows.rate[at]
        is_burst = self._is_benign_at(np.minimum(of_average, 1), matrix[at])
        watch |= window.switches_of(tracker.unblocked(window, at[is_burst]))
        at = at[~is_burst]
        is_doubtful = self._is_benign_at(np.full(len(at), JITTER), matrix[at])
        scores[at[is_doubtful]] *= np.clip(window.seconds[at[is_doubtful]], WEIGHT_OF_A_DOUBT, 1)
        is_blatant = window.share(Share.VOID, at) * window.unwanted.greatest[at] > BLATANT_RATE
        scores[at[is_blatant]] *= WEIGHT_OF_THE_BLATANT
        at = at[np.lexsort((-window.flows.rate[at], -scores[at]))]
        rows = window.rows[at]

        levels, kinds = self._weigh_sources(window, at, scores, matrix)
        own_levels = self._against_flows.add(
            rows, table.handle[rows], scores[at], _covered(window, at), now
        )
        urgent = np.lexsort((self._alerted_at[rows], tracker.drops.blocked_until(rows)))

        def first_of(indices: Ints) -> list[int]:
            chosen: list[int] = []
            places = window.switch_place[at[indices]]
            for place in np.unique(places):
                liable = (i for i in indices[places == place] if not spares(int(rows[i])))
                chosen += islice(liable, FLOWS_PER_SWITCH)
            return chosen

        flooding = first_of(urgent[levels[urgent] >= ALERT_LEVEL])
        flagged = list(dict.fromkeys(first_of(urgent) + flooding))
        self._alerted_at[rows[flooding]] = now
        self.flooded_at[rows[levels >= ALERT_LEVEL]] = now
        # A flow's next window counts only if its answers have been read as lately.
        suspects = tracker.unblocked(window, at[flagged])
        peers = table.peers_of(window.rows[suspects])
        watch |= window.switches_of(suspects) | set(table.switch[peers[peers != NOBODY]].tolist())
        alerts = [
            self._alert(window, int(at[i]), matrix, own_levels[i], kinds[i]) for i in flooding
        ]
        seconds = float(_covered(window, at[flagged]).max(initial=0))
        return Verdict(rows[flagged].tolist(), alerts, watch, seconds)

    def _is_benign_at(self, shares: Floats, matrix: Floats) -> Bools:
        """Whether the model would pass each row at this share of its rates."""
        slower = matrix * np.where(self._is_rate, shares[:, None], 1).astype(np.float32)
        is_benign: Bools = self._model.attack_scores(slower) <= FLAGGED_SCORE
        return is_benign

    def _weigh_sources(
        self, window: Window, at: Ints, scores: Floats, matrix: Floats
    ) -> tuple[Floats, list[str | None]]:
        """For each of these flows, worst first: its source's level, and its likeliest kind."""
        # A source answers for its worst flow.
        sources, first, owner = np.unique(
            self._table.source[window.rows[at]], return_index=True, return_inverse=True
        )
        worst, generations = at[first], self._table.sources.generation[sources]
        seconds = _covered(window, worst)

        def weigh(evidence: Evidence, weights: Floats) -> Floats:
            return evidence.add(sources, generations, weights, seconds, window.now)

        levels = weigh(self._against_sources, scores[worst])[owner]
        if not (self._by_kind and len(sources)):
            return levels, [None] * len(at)
        shares = self._model.kind_shares(matrix[worst]).T * scores[worst]
        likeliest = np.argmax(list(map(weigh, self._by_kind.values(), shares, strict=True)), axis=0)
        return levels, np.array(list(self._by_kind))[likeliest[owner]].tolist()

    def _alert(
        self, window: Window, at: int, matrix: Floats, own_level: float, kind: str | None
    ) -> Alert:
        cause, unwanted_rate = _chief_cause(window, at)
        # A flood that shows in its samples alone is no more welcome for being taken or answered.
        shown = {
            Cause.REPEATED: float(window.unwanted.repeats[at]),
            Cause.HELD: float(window.held_requests[window.rows[at]]),
        }
        if any(shown.values()):
            alone = matrix[at : at + 1] * self._apart_from_unwanted
            if self._model.attack_scores(alone)[0] > FLAGGED_SCORE:
                cause, unwanted_rate = max(shown.items(), key=itemgetter(1))
        # Held requests cost no packets. What can be stopped is the opening of more.
        is_held = cause is Cause.HELD
        return Alert(
            flow=self._table.flows.key(int(window.rows[at])),
            counter=Counter.REQUEST if is_held else _flooding_counter(window, at, unwanted_rate),
            own=window.flows.own[at].tolist(),
            back=window.flows.back[at].tolist(),
            began=window.now - float(window.seconds[at]),
            cause=cause,
            unwanted_rate=unwanted_rate,
            conditions=self._model.conditions(matrix[at]),
            is_proven_alone=bool(own_level >= ALERT_LEVEL),
            kind=kind,
        )


def _covered(window: Window, at: Ints) -> Floats:
    """The seconds that each window speaks for. One that we reach late still follows the last."""
    last = window.last_read_at[at]
    seconds: Floats = np.maximum(window.seconds[at], (window.now - last) * (last > 0))
    return seconds


def _fullness(window: Window, at: Ints) -> Floats:
    """From 0 to 1, by each flow's unwanted packets and its crowd's; if none, by all its packets."""
    unwanted = window.unwanted
    rates = np.max([each[at] for each in (unwanted.greatest, unwanted.strays, unwanted.repeats)], 0)
    rates = np.where(rates > 0, rates + window.crowd[at], window.flows.rate[at])
    packets = (rates - HARMLESS_RATE) * window.seconds[at]
    packets = np.maximum(packets, window.held_requests[window.rows[at]])
    fullness: Floats = np.clip(packets / PACKETS_IN_A_FULL_WINDOW, 0, 1)
    return fullness


def _chief_cause(window: Window, at: int) -> tuple[Cause, float]:
    """The greatest of a flow's unwanted rates. Of equals, the first here says the most."""
    unwanted = window.unwanted
    rates = {
        Cause.NONE: 0.0,
        Cause.REFUSED: unwanted.refused[at],
        Cause.RESETS: unwanted.resets[at],
        Cause.UNFINISHED: unwanted.unfinished[at],
        Cause.VOID: unwanted.void[at],
        Cause.CONTROL: unwanted.control[at],
        Cause.FLOODED: unwanted.flooded[at],
        Cause.STRAY: unwanted.strays[at],
    }
    cause = max(rates, key=rates.__getitem__)
    return cause, float(rates[cause])


def _flooding_counter(window: Window, at: int, unwanted_rate: float) -> Counter:
    """The first kind of packet that is frequent enough to account for the flood."""
    unwanted = unwanted_rate or window.flows.rate[at]
    for counter in (Counter.REQUEST, Counter.ACCEPT, Counter.RESET):
        if window.flows.own[at, counter] >= SHARE_OF_THE_FLOOD * unwanted:
            return counter
    return Counter.PLAIN
