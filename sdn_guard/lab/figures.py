"""The chart of an experiment: what was delivered, above the blocks and events that explain it."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sdn_guard.lab.experiment import UNDEFENDED, Experiment
from sdn_guard.lab.scoring import Score
from sdn_guard.lab.summary import DONE, blocks_of
from sdn_guard.lab.throughput import STEP_SECONDS
from sdn_guard.lab.timed_blocks import TimedBlock
from sdn_guard.pages.drawing import ATTACK, BENIGN, NEUTRAL, PAGE_INCHES, add_legend, shortened

_BARS = {"limited": "#e69f00", "dropped": "#1c2630", "metered": "#009e73", "event": NEUTRAL}
_STOPPED: dict[str, Any] = {"color": "black", "ls": ":", "lw": 1.2, "label": "flood stopped"}
_MEAN: dict[str, Any] = {"color": "black", "ls": "--", "lw": 1, "label": "mean benign rate"}
_PLOT_INCHES, _LANE_INCHES, _MARGIN_INCHES = 1.6, 0.24, 0.9
_MOST_LANES, _LONGEST_LABEL = 6, 32


class _Bar(NamedTuple):
    run: int
    kind: str  # a key of _BARS
    began: float
    ended: float


type Lanes = dict[str, set[_Bar]]  # by label


def timeline_chart(experiment: Experiment) -> Figure:
    """A column for each defence, on shared scales."""
    sides, has_attack = experiment.sides, bool(experiment.scores[0].attacks)
    blocks = _few(_block_lanes(experiment), "other blocks")
    events = {title: _few(_event_lanes(scores), "other events") for title, scores in sides.items()}
    labels = [*blocks, *events[experiment.title]]
    inches = {
        "attack": _PLOT_INCHES if has_attack else 0,
        "benign": _PLOT_INCHES,
        "lanes": _LANE_INCHES * len(labels),
    }
    heights = {row: height for row, height in inches.items() if height}
    figure = Figure(figsize=(PAGE_INCHES, sum(heights.values()) + _MARGIN_INCHES))
    plots = figure.add_gridspec(len(heights), len(sides), height_ratios=list(heights.values()))
    grid: Any = plots.subplots(sharex=True, sharey="row", squeeze=False)

    for column, (title, scores) in zip(grid.T, sides.items(), strict=True):
        axes = dict(zip(heights, column, strict=True))
        if has_attack:
            _draw_attack(axes["attack"], scores)
        _draw_benign(axes["benign"], scores)
        if labels:
            lanes = events[title] | ({} if title == UNDEFENDED else blocks)
            _draw_lanes(axes["lanes"], labels, lanes, len(scores))
        column[0].set_title(title if len(scores) == 1 else f"{title}, {len(scores)} runs")
        column[-1].set(xlabel="seconds", xlim=(0, experiment.scenario.seconds))
    for axes, row in zip(grid[:, 0], heights, strict=True):
        if label := {"attack": "attack, packets/s", "benign": "benign, Mbit/s"}.get(row):
            axes.set(ylabel=label, ylim=(0, None))
            axes.yaxis.set_major_formatter("{x:,g}")

    drawn = {bar.kind for bars in (blocks | events[experiment.title]).values() for bar in bars}
    keys: list[Any] = [Patch(color=c, label=kind) for kind, c in _BARS.items() if kind in drawn]
    if any(score.timeline.stopped_at is not None for side in sides.values() for score in side):
        keys.append(Line2D([], [], **_STOPPED))
    add_legend(figure, [*keys, Line2D([], [], **_MEAN)])
    return figure


def _draw_attack(axes: Any, scores: Sequence[Score]) -> None:
    _draw_rates(axes, [score.timeline.attack_packets_per_second for score in scores], ATTACK)
    if stops := [at for score in scores if (at := score.timeline.stopped_at) is not None]:
        axes.axvline(median(stops), **_STOPPED)


def _draw_benign(axes: Any, scores: Sequence[Score]) -> None:
    _draw_rates(axes, [score.timeline.benign_mbps for score in scores], BENIGN)
    for name, phase in scores[0].benign.items():
        mean = median(s.benign[name].throughput_mbps for s in scores if name in s.benign)
        axes.plot([phase.began, phase.ended], [mean, mean], **_MEAN)


def _draw_rates(axes: Any, runs: Sequence[Sequence[float]], colour: str) -> None:
    """One run is filled in. Several give their median, in a band from the least to the most."""
    low, middle, high = np.quantile(runs, [0, 0.5, 1], axis=0)
    edges = np.arange(len(middle) + 1) * STEP_SECONDS
    baseline = low if len(runs) > 1 else 0
    axes.stairs(high, edges, baseline=baseline, fill=True, color=colour, alpha=0.3, linewidth=0)
    axes.stairs(middle, edges, baseline=None, color=colour, linewidth=1)


def _draw_lanes(axes: Any, labels: Sequence[str], lanes: Lanes, runs: int) -> None:
    """Each run has a strip of each lane. Drops are drawn over limits, so the first drop shows."""
    height = 0.7 / runs
    for at, label in enumerate(labels):
        for bar in sorted(lanes.get(label, ()), key=lambda bar: list(_BARS).index(bar.kind)):
            strip = at - 0.35 + bar.run * height, height
            span = bar.began, bar.ended - bar.began
            axes.broken_barh([span], strip, color=_BARS[bar.kind], linewidth=0)
    axes.set_yticks(range(len(labels)), [shortened(label, _LONGEST_LABEL) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0, labelsize=8)


def _block_lanes(experiment: Experiment) -> Lanes:
    lanes: Lanes = {}
    for group in blocks_of(experiment):
        bars = lanes.setdefault(group.sender, set())
        for run, blocks in enumerate(group.by_run):
            bars.update(*(_bars(run, block, experiment.scenario.seconds) for block in blocks))
    return lanes


def _bars(run: int, block: TimedBlock, run_seconds: float) -> Iterator[_Bar]:
    times = [*block.began.values(), max(block.ended or run_seconds, *block.began.values())]
    for action, began, ended in zip(block.began, times, times[1:], strict=False):
        yield _Bar(run, DONE[action], began, ended)


def _event_lanes(scores: Sequence[Score]) -> Lanes:
    lanes: Lanes = {}
    for run, score in enumerate(scores):
        for each in score.events:
            lanes.setdefault(each.event, set()).add(_Bar(run, "event", each.began, each.ended))
    return lanes


def _few(lanes: Lanes, title_of_rest: str) -> Lanes:
    if len(lanes) <= _MOST_LANES:
        return lanes
    items = list(lanes.items())
    rest = {*bars for _, bars in items[_MOST_LANES - 1 :]}
    return {**dict(items[: _MOST_LANES - 1]), title_of_rest: rest}
