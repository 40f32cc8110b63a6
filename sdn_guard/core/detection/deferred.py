"""Scores from a model that runs elsewhere, so that a poll never waits for it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdn_guard.core.arrays import Floats, Ints, untouched_zeros
from sdn_guard.core.classifier import Condition, Deferred
from sdn_guard.core.features.window import Window

# Flows (lab): the most that are asked about at once. The fastest go first.
FLOWS_PER_QUESTION = 4096
# Seconds (lab): an older answer says nothing of what its flow does now.
ANSWER_SECONDS = 5.0


class _Question(NamedTuple):
    rows: Ints
    handles: Ints
    rates: Floats
    matrix: Floats


class DeferredScores:
    """Gives each flow the answer about its latest window that has one.

    To the detector it is a model whose columns are those answers: a score, and shares by kind.
    """

    def __init__(self, model: Deferred, limit: int) -> None:
        self._model, self.kinds, self.features = model, model.kinds, ["score", *model.kinds]
        self.interval, self.own_features = model.interval, model.own_features
        self._waiting: dict[int, _Question] = {}  # by switch
        self._asked: _Question | None = None
        self._answers: NDArray[np.float32] = untouched_zeros(
            np.float32, limit + 1, len(self.features)
        )
        self._earlier_score = untouched_zeros(np.float32, limit + 1)
        self._handle = untouched_zeros(np.int64, limit + 1)
        self._answered_at = untouched_zeros(np.float64, limit + 1)
        self._is_used = untouched_zeros(np.bool_, limit + 1)

    def exchange(self, window: Window, matrix: Floats, at: Ints) -> NDArray[np.float32]:
        """Ask about the flows at these places, and give what is known of all the window's."""
        rows, handles = window.rows, window.table.handle[window.rows]
        places = window.switch_place[at]
        for place in np.unique(places).tolist():
            mine = at[places == place]
            asked = _Question(rows[mine], handles[mine], window.flows.rate[mine], matrix[mine])
            self._waiting[window.switches[place]] = asked
        self._take_answers(window.now)
        self._ask()
        answers = self._answers[rows]
        # One window must not count as several, so an answer that is used again needs the last too.
        again = np.minimum(answers[:, 0], self._earlier_score[rows])
        answers[:, 0] = np.where(self._is_used[rows], again, answers[:, 0])
        answers[:, 0] *= self._is_current(rows, handles, window.now)
        self._is_used[rows] = True
        return answers

    def attack_scores(self, matrix: ArrayLike) -> Floats:
        return np.array(matrix, float)[:, 0]

    def kind_shares(self, matrix: ArrayLike) -> Floats:
        return np.array(matrix, float)[:, 1:]

    def conditions(self, row: ArrayLike) -> list[Condition]:
        return [Condition.on_score(float(np.asarray(row)[0]))]

    def _is_current(self, rows: Ints, handles: Ints, now: float) -> NDArray[np.bool_]:
        is_recent = now - self._answered_at[rows] < ANSWER_SECONDS
        is_current: NDArray[np.bool_] = is_recent & (self._handle[rows] == handles)
        return is_current

    def _take_answers(self, now: float) -> None:
        if not self._asked or (answers := self._model.answers()) is None:
            return
        rows, handles = self._asked.rows[: len(answers)], self._asked.handles[: len(answers)]
        self._earlier_score[rows] = self._answers[rows, 0] * self._is_current(rows, handles, now)
        self._answers[rows], self._handle[rows], self._answered_at[rows] = answers, handles, now
        self._is_used[rows], self._asked = False, None

    def _ask(self) -> None:
        if self._asked or not self._waiting:
            return
        whole = _Question(*map(np.concatenate, zip(*self._waiting.values(), strict=True)))
        fastest = np.argsort(-whole.rates)[:FLOWS_PER_QUESTION]
        self._asked, self._waiting = _Question._make(each[fastest] for each in whole), {}
        self._model.ask(self._asked.matrix)
