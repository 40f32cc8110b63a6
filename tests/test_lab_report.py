"""The lab's page and summary, on runs that are made up packet by packet."""

import json
import logging
from dataclasses import replace
from datetime import datetime
from itertools import combinations

import numpy as np
import pytest

from sdn_guard.core.identities import TCP
from sdn_guard.lab.capture import Packets
from sdn_guard.lab.experiment import Experiment
from sdn_guard.lab.figures import timeline_chart
from sdn_guard.lab.names import Names, listed
from sdn_guard.lab.parts import expand
from sdn_guard.lab.report import Report, scenario_file
from sdn_guard.lab.runner import Defence
from sdn_guard.lab.scenario import Scenario, load_scenario, shipped_names
from sdn_guard.lab.scoring import score
from sdn_guard.lab.summary import as_text
from sdn_guard.lab.timed_blocks import like_blocks, timed_blocks
from sdn_guard.lab.topology_drawing import topology_drawing
from sdn_guard.output import logs
from sdn_guard.pages.drawing import page_style
from tests.pages import Page
from tests.simulation import HOMES, A, Simulation, V
from tests.test_lab_scoring import SECONDS, datagrams, flood, made_up, outage, paced
from tests.traffic import Traffic

ENDINGS = {"LIMITED": "limiting", "BLOCKED": "dropping", "METERED": "metering"}


def logged(seconds, word, source="10.0.0.4", port="1 port 4", to="10.0.0.1"):
    start = f"{datetime.fromtimestamp(seconds):%F %T,%f} {word} {source} at switch {port}"
    if word == "RELEASED":
        return f"{start} (UDP to {to}) as its sender has stopped\n"
    return f"{start}: 1,000 UDP packets a second to {to}:9; {ENDINGS[word]} UDP to {to} for 10 s\n"


def flooded(until, seed=0, target="h1", log="", **keys):
    """h4 floods from 2 s to 8 s, and is let through `until`. h2 receives benign traffic."""
    traffic = [{"kind": "http", "from": "h2"}, flood(to=target, start=2, seconds=6)]
    run = made_up(traffic, [paced(100), []], probe_rate=0, **keys)
    delivered = {"h1": datagrams(2, paced(10), ttl=64), "h2": datagrams(1, paced(5000), ttl=64)}
    attack = datagrams(4, paced(1000, (2, until - 0.0005)))
    delivered[target] = Packets.joined(
        [attack, *([delivered[target]] if target in delivered else [])]
    )
    return replace(run, seed=seed, delivered=delivered, log=log)


def experiment_of(*runs):
    twins = [replace(run, delivered=flooded(8, target=target_of(run)).delivered) for run in runs]
    scores = [score(run, twin) for run, twin in zip(runs, twins, strict=True)]
    return Experiment(runs[0].scenario, Defence(), scores, [score(twin) for twin in twins])


def target_of(run):
    return run.scenario.traffic[1].to[0]


def html_of(experiment):
    return Report("made-up", experiment.defence, "sdn-guard lab run made-up").render(experiment)


def test_the_chart_and_the_table_count_the_same_packets():
    result = score(flooded(2.5))
    timeline = result.timeline
    assert np.mean(timeline.benign_mbps[20:80]) == pytest.approx(
        result.benign["during"].throughput_mbps, rel=0.01
    )
    assert sum(timeline.attack_packets_per_second) / 10 == result.attack_packets_let_through == 500
    assert timeline.stopped_at == pytest.approx(2.5, abs=0.01)


def test_an_attack_on_another_host_is_drawn_there():
    experiment = experiment_of(flooded(3, target="h3"))
    assert max(experiment.scores[0].timeline.attack_packets_per_second) >= 1000
    page = Page(html_of(experiment))
    assert page.figure("Attack packets delivered to h3,")
    assert "Attacker: h4. Victim: h3." in page.figure("The topology")


def test_the_page_shows_what_was_sent_what_happened_and_how_to_repeat_it():
    log = logged(2.2, "LIMITED") + logged(2.5, "BLOCKED") + logged(9.5, "RELEASED")
    run = flooded(2.2, seed=3, log=log, **outage("nginx"))
    run.sent[1].outcome.sent = 4200
    run.outages[0] = replace(run.outages[0], began=1.25, back=3.5)
    page = Page(html_of(experiment_of(run)))
    sent = page.table("Traffic as planned")["udp from h4 to h1"]
    assert sent["Planned"] == "1,000/s\n2 to 8 s"
    assert sent["Sent with sdn_guard"].startswith("4,200 packets\n700.0/s")
    assert page.table("Events")["nginx on h1 stops"]["With sdn_guard"] == "1.25 to 3.50 s"
    block = page.table("Blocks")["h4"]
    assert block["Packets"] == "UDP to h1"
    assert block["When"] == "limited at 2.20 s\ndropped at 2.50 s\nlifted at 9.50 s"
    assert "10.0.0." not in page.text
    assert "Ping to" not in page.text  # the scenario has no probes
    for fact in ("lab run made-up", "Seed\n3", "block_seconds=10", "SHA-256", "Python 3."):
        assert fact in page.text
    assert page.figure("The tree that judged")


def test_blocks_and_events_are_marked_on_the_chart_at_their_times():
    log = logged(2.25, "LIMITED") + logged(2.5, "BLOCKED") + logged(4, "METERED", to="10.0.0.2")
    with page_style():
        figure = timeline_chart(experiment_of(flooded(2.25, log=log, **outage("nginx"))))
    without, defended = (
        {tuple(bar.get_paths()[0].get_extents().intervalx) for bar in axes.collections}
        for axes in figure.axes[-2:]
    )
    assert without == {(1, 3)}
    assert defended == {(1, 3), (2.25, 2.5), (2.5, SECONDS), (4, SECONDS)}
    keys = {text.get_text() for text in figure.legends[0].texts}
    assert {"limited", "dropped", "metered", "event"} < keys


def test_repeated_runs_are_all_drawn_and_summed_up():
    experiment = experiment_of(*(flooded(end, seed) for seed, end in enumerate((2.2, 2.6, 8))))
    page = Page(html_of(experiment))
    assert "stopped in 2 of 3 runs after a median of 0.40 s (0.20 to 0.60)" in page.text
    let_through = page.table("Scores")["Attack packets let through"]
    assert let_through["With sdn_guard"] == "600 (200 to 6,000)"
    assert page.table("run by run")["2"]["Time to block"] == "never blocked: h4"
    with page_style():
        band, line = (each.get_data() for each in timeline_chart(experiment).axes[1].patches)
    at_2_4, at_5 = ([band.baseline[at], line.values[at], band.values[at]] for at in (24, 50))
    assert at_2_4 + at_5 == pytest.approx([0, 1000, 1000, 0, 0, 1000], abs=20)


def test_the_run_without_defence_is_in_the_terminal_and_the_json():
    experiment = experiment_of(flooded(2.5))
    lines = [line.split() for line in as_text(experiment).splitlines()]
    assert ["Attack", "packets", "let", "through", "6,000", "500"] in lines
    facts = json.loads(json.dumps(experiment.facts()))
    assert facts["undefended"]["results"][0]["attack_packets_let_through"] == 6000
    assert facts["results"][0]["attack_packets_let_through"] == 500


def groups_of(log, **keys):
    names = Names(Scenario.model_validate({"traffic": [flood()], **keys}))
    groups = like_blocks([timed_blocks(log, 0)], names)
    return [(group.sender, group.packets, len(group.blocks)) for group in groups]


def test_like_blocks_take_one_row():
    fifty = "".join(logged(2, "LIMITED", f"10.200.0.{n}", "2 port 2") for n in range(1, 51))
    assert groups_of(fifty, topology="edge") == [("o1-o50", "UDP to h1", 50)]
    spread = "".join(logged(2, "LIMITED", to=f"10.0.0.{n}") for n in (1, 2, 3))
    assert groups_of(spread) == [("h4", "UDP to h1-h3", 3)]
    again = logged(2, "LIMITED") + logged(3, "RELEASED") + logged(4, "LIMITED")
    assert groups_of(again) == [("h4", "UDP to h1", 2)]


ROUTED = {"topology": "single,5", "roles": [{"role": "router", "host": "h3", "inside": "h5"}]}
MOVED = {
    "topology": "linear,2,2",
    "events": [{"kind": "move", "host": "h4", "to": "s1", "start": 1}],
}


@pytest.mark.parametrize(
    ("source", "port", "keys", "sender"),
    [
        ("10.0.0.1", "1 port 4", {}, "h4, posing as h1"),
        ("fd00::1", "1 port 4", {"ipv6": True}, "h4, posing as h1"),
        ("untracked sources", "1 port 4", {}, "untracked sources at h4's port"),
        ("172.16.0.5", "1 port 3", ROUTED, "h3, forwarding as h5"),
        ("10.0.0.2", "1 port 6", ROUTED, "h3, forwarding as h2"),
        ("10.0.0.1", "1 port 4", MOVED, "h4, posing as h1"),
    ],
)
def test_a_block_is_put_down_to_the_host_at_its_port(source, port, keys, sender):
    ((named, _, _),) = groups_of(logged(2, "BLOCKED", source, port), **keys)
    assert named == sender


def test_ipv6_addresses_are_named_within_a_reason():
    names = Names(Scenario.model_validate({"traffic": [flood()], "ipv6": True}))
    assert names.within("to [fd00::1]:80, fd00::2 and fd00::99") == "to h1:80, h2 and fd00::99"


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_the_controllers_own_log_is_understood(caplog, log_format):
    caplog.set_level(logging.INFO)
    simulation = Simulation()
    simulation.run(2, Traffic(HOMES[A], A, V, TCP, requests=2000))
    simulation.run(4)
    formatter = {"text": logs._Text, "json": logs._Json}[log_format]()
    log = "\n".join(map(formatter.format, caplog.records))
    (block,) = timed_blocks(log, caplog.records[0].created - 100)
    assert list(block.began) == ["limit", "drop"]
    assert 99 < block.began["limit"] <= block.began["drop"] <= block.ended < 200
    assert block.why_ended == "as its sender has stopped"


def test_a_list_of_hosts_is_short_and_reads_back():
    draw = np.random.default_rng(0)
    for _ in range(100):
        hosts = [f"h{number}" for number in np.flatnonzero(draw.random(12) < 0.6)]
        assert expand(listed(reversed(hosts)).split(", ")) == hosts
    assert listed(f"o{n}" for n in range(1, 100, 2)) == "o1, o3, o5, o7, o9, o11 and 44 more"


def test_the_scenario_on_a_page_is_the_one_that_ran(tmp_path):
    for name in shipped_names():
        (tmp_path / "again.yaml").write_text(scenario_file(scenario := load_scenario(name)))
        assert load_scenario(str(tmp_path / "again.yaml")).model_dump() == scenario.model_dump()


@pytest.mark.parametrize("topology", ["leafspine,8,4,2", "fattree", "fattree,6", "ring,6", "edge"])
def test_no_node_or_name_of_a_topology_covers_another(topology):
    scenario = Scenario.model_validate({"topology": topology, "traffic": [flood()]})
    with page_style():
        figure = topology_drawing(scenario)
        figure.draw_without_rendering()
    (axes,) = figure.axes
    nodes = [line for line in axes.lines if line.get_gid()]
    assert len(nodes) == len(axes.texts) == len(scenario.layout.hosts + scenario.layout.switches)
    for artists in (nodes, axes.texts):
        boxes = [artist.get_window_extent() for artist in artists]
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
