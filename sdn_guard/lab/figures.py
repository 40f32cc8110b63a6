"""The report's two drawings, as SVG."""

from collections.abc import Mapping

import networkx as nx
from matplotlib.figure import Figure

from sdn_guard.lab.scenario import Scenario
from sdn_guard.lab.scoring import Timeline
from sdn_guard.pages.drawing import ATTACK, BENIGN, NEUTRAL, VICTIM, as_svg


def timeline_svg(timelines: Mapping[str, Timeline]) -> str:
    """One column per run, attack above and benign traffic below, on shared scales."""
    figure = Figure(figsize=(4.6 * len(timelines), 4.2), layout="constrained")
    columns = figure.subplots(2, len(timelines), sharex=True, sharey="row", squeeze=False).T
    for (above, below), (title, line) in zip(columns, timelines.items(), strict=True):
        for axes, values, colour in (
            (above, line.attack_packets_per_second, ATTACK),
            (below, line.benign_mbps, BENIGN),
        ):
            axes.fill_between(line.seconds, values, step="post", color=colour, alpha=0.75, lw=0)
            axes.spines[["top", "right"]].set_visible(False)
            axes.margins(x=0)
            axes.yaxis.set_major_formatter("{x:,g}")
        above.set_title(title)
        below.set_xlabel("seconds")
    for axes, label in zip(columns[0], ("attack, packets/s", "benign, Mbit/s"), strict=True):
        axes.set_ylabel(label)
        axes.set_ylim(bottom=0)
    return as_svg(figure)


def topology_svg(scenario: Scenario) -> str:
    layout = scenario.layout
    attackers = {planned.host for planned in scenario.plan(0) if planned.stream.is_attack}
    graph = nx.Graph(layout.links)
    positions = nx.kamada_kawai_layout(graph)
    figure = Figure(figsize=(9.2, 3.6 if len(graph) < 20 else 7), layout="constrained")
    axes = figure.subplots()
    axes.set_axis_off()
    axes.margins(0.08)
    size = 620 if len(graph) < 40 else 300
    nx.draw_networkx_edges(graph, positions, ax=axes, edge_color="#c5cbd1")
    bystanders = set(layout.hosts) - attackers - {scenario.victim}
    for label, nodes, colour, shape in (
        ("switch", layout.switches, NEUTRAL, "s"),
        ("victim", [scenario.victim], VICTIM, "o"),
        ("attacker", sorted(attackers), ATTACK, "o"),
        ("other host", sorted(bystanders), BENIGN, "o"),
    ):
        if nodes:
            style = {"node_color": colour, "node_shape": shape, "node_size": size, "label": label}
            nx.draw_networkx_nodes(graph, positions, nodes, ax=axes, **style)
    nx.draw_networkx_labels(graph, positions, ax=axes, font_size=7.5, font_color="white")
    figure.legend(loc="outside right center", frameon=False, markerscale=0.45)
    return as_svg(figure)
