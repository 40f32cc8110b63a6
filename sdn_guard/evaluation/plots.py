"""The evaluation report's figures. Those about one model show the first fold's."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

from sdn_guard.detectors.catalogue import final_step
from sdn_guard.detectors.mixture_model import MixtureModel
from sdn_guard.detectors.modular_model import ModularModel
from sdn_guard.evaluation.outcome import Outcome
from sdn_guard.pages.drawing import ATTACK, BENIGN

_MOST_BARS, _MOST_POINTS = 20, 1500
Plot = tuple[str, Figure]


def _axes(height: float = 3.2, width: float = 4.6) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def precision_recall(outcomes: Sequence[Outcome]) -> Figure:
    figure, axes = _axes(width=6)
    for outcome in outcomes:
        if (truth := outcome.table.labels[outcome.joined("rows")]).any():
            precision, recall, _ = precision_recall_curve(truth, outcome.joined("scores").round(4))
            axes.plot(recall, precision, drawstyle="steps-post", label=outcome.detector)
            axes.legend(frameon=False, loc="lower left")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01))
    return figure


def plots_of(outcome: Outcome) -> Iterator[Plot]:
    yield "Confusion matrix", _confusion(outcome)
    first = outcome.folds[0]
    searches = [fold.model.training.get("search") for fold in outcome.folds if fold.model]
    if searches and all(searches):
        yield "The search's error by step, for each fold", _search(searches)
    if hasattr(final_step(first.estimator), "feature_importances_"):
        yield "Feature importance, mean over the folds", _importances(outcome)
    if hasattr(first.estimator, "bic_"):
        yield "Explained variance", _explained(first.estimator.explained_variance_ratio_)
        yield "BIC by number of Gaussians", _bic(first.estimator.bic_)
    if isinstance(first.model, MixtureModel):
        yield "Test rows in PCA space", _scatter(outcome, first.model)
    if isinstance(first.model, ModularModel):
        yield "Module-by-attack matrix", _attack_matrix(first.model)


def _confusion(outcome: Outcome) -> Figure:
    figure, axes = _axes(2.8)
    counts = np.reshape(outcome.confusion, (2, 2))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center", color=colour)
    axes.set_xticks([0.5, 1.5], ["called benign", "called attack"])
    axes.set_yticks([0.5, 1.5], ["benign", "attack"])
    axes.invert_yaxis()
    return figure


def _search(searches: Sequence[Any]) -> Figure:
    figure, axes = _axes()
    for steps in searches:
        errors = [step["error"] * 100 for step in steps]
        axes.plot(range(1, len(steps) + 1), errors, color=BENIGN, alpha=0.5, marker=".")
        if not steps[-1]["kept"]:
            axes.plot(len(steps), errors[-1], "x", color=ATTACK)
    axes.set_yscale("symlog", linthresh=0.01)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set(xlabel="features (a cross: not kept)", ylabel="inner validation error, %")
    axes.set_ylim(bottom=0)
    return figure


def _importances(outcome: Outcome) -> Figure:
    gains = np.mean([final_step(f.estimator).feature_importances_ for f in outcome.folds], axis=0)
    named = pd.Series(gains, outcome.folds[0].estimator.feature_names_in_)
    largest = named[named > 0].nlargest(_MOST_BARS)[::-1]
    figure, axes = _axes(1.2 + 0.17 * len(largest))
    axes.barh(largest.index, largest.to_numpy(), color=BENIGN)
    axes.tick_params(axis="y", labelsize=8)
    return figure


def _explained(shares: Any) -> Figure:
    figure, axes = _axes()
    components = np.arange(1, min(len(shares), _MOST_BARS) + 1)
    axes.bar(components, shares[:_MOST_BARS], color=BENIGN, label="each")
    axes.plot(components, np.cumsum(shares)[:_MOST_BARS], ".-", color=ATTACK, label="cumulative")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set(xlabel="principal component", ylabel="share of variance")
    axes.legend(frameon=False)
    return figure


def _bic(curves: dict[Any, dict[int, float]]) -> Figure:
    figure, axes = _axes()
    for label, curve in curves.items():
        name = {0: "benign", 1: "attack"}.get(label, label)
        axes.plot(list(curve), list(curve.values()), ".-", label=name)
    axes.set(xlabel="Gaussians", ylabel="BIC")
    axes.legend(frameon=False, fontsize=7)
    return figure


def _scatter(outcome: Outcome, model: MixtureModel) -> Figure:
    figure, axes = _axes()
    rows = np.random.default_rng(0).permutation(outcome.folds[0].rows)[:_MOST_POINTS]
    points = model.project(outcome.table.features[model.features].iloc[rows].to_numpy())
    for label, (name, colour) in enumerate((("benign", BENIGN), ("attack", ATTACK))):
        mine = points[outcome.table.labels[rows] == label]
        axes.plot(mine[:, 0], mine[:, 1 % mine.shape[1]], ".", color=colour, alpha=0.4, label=name)
    axes.set(xlabel="first component", ylabel="second component")
    axes.legend(frameon=False)
    return figure


def _attack_matrix(model: ModularModel) -> Figure:
    figure, axes = _axes(1.5 + 0.15 * len(model.kinds))
    figure.colorbar(axes.pcolormesh(model.attack_matrix.T, cmap="Blues"), label="share of module")
    axes.set_yticks(np.arange(len(model.kinds)) + 0.5, model.kinds, fontsize=7)
    axes.set_xticks(np.arange(len(model.modules)) + 0.5, range(1, len(model.modules) + 1))
    axes.set_xlabel("module")
    return figure
