"""One self-contained HTML page about a scenario's runs."""

from collections.abc import Mapping, Sequence

from sdn_guard.lab.figures import timeline_svg, topology_svg
from sdn_guard.lab.scenario import Scenario
from sdn_guard.lab.scoring import Score
from sdn_guard.lab.summary import describe
from sdn_guard.pages.templates import fill


def render(name: str, scenario: Scenario, runs: Mapping[str, Sequence[Score]]) -> str:
    """`runs` holds the scores under each defence. The first of each is drawn."""
    columns = {
        title if len(scores) == 1 else f"{title}, seed {score.seed}": describe(score)
        for title, scores in runs.items()
        for score in scores
    }
    return fill(
        "lab.html",
        name=name,
        scenario=scenario,
        columns=columns,
        measures=dict.fromkeys(measure for column in columns.values() for measure in column),
        blocks=[line for scores in runs.values() for line in scores[0].blocks],
        timeline=timeline_svg({title: scores[0].timeline for title, scores in runs.items()}),
        topology=topology_svg(scenario),
    )
