"""One self-contained HTML page about an evaluation."""

from collections.abc import Sequence

from sdn_guard.evaluation import plots, summary
from sdn_guard.evaluation.outcome import Outcome
from sdn_guard.pages.drawing import as_svg, plain_text
from sdn_guard.pages.templates import fill


def render(data: summary.Facts, outcomes: Sequence[Outcome]) -> str:
    results = [outcome.facts() for outcome in outcomes]
    with plain_text():
        return fill(
            "evaluation.html",
            files=data["files"],
            notes=[*summary.about_data(data), *summary.about_split(results[0])],
            comparison=summary.comparison(results),
            curves=as_svg(plots.precision_recall(outcomes)),
            detectors=[
                (each.detector, [(title, as_svg(plot)) for title, plot in plots.plots_of(each)])
                for each in outcomes
            ],
        )
