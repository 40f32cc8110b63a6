"""The lab shows harm where a rule does some, and only there. The controller only forwards."""

import pytest

from sdn_guard.lab.generators import GENERATOR
from sdn_guard.lab.harm import measure_harm
from sdn_guard.lab.runner import NO_DEFENCE, open_lab, run_scenario
from sdn_guard.lab.scenario import Scenario
from sdn_guard.output.text import quietly

SCENARIO = Scenario.model_validate(
    {
        "topology": "single,5",
        "seconds": 4,
        "roles": [{"role": "nat", "host": "h4", "inside": "h5"}],
        "services": [{"program": "nginx", "host": "h1"}, {"program": "collector", "host": "h1"}],
        "events": [{"kind": "stop", "host": "h1", "program": "nginx", "start": 3}],
        "traffic": [
            {"kind": "http", "from": "h5", "port": "nginx", "rate": 100},
            {"kind": "video", "from": "h2-h3", "port": "collector", "rate": 100},
        ],
    }
)


def play(when_ready=lambda _: None):
    return run_scenario(SCENARIO, 0, NO_DEFENCE, quietly, when_ready)


def drop_metrics_of_h2(lab):
    rule = "priority=65535,udp,nw_src=10.0.0.2,tp_dst=8125,actions=drop"
    lab.sandbox.run("ovs-ofctl", "-O", "OpenFlow13", "add-flow", "s1", rule)


def test_a_rule_on_one_stream_is_harm_and_an_outage_is_not():
    undefended = play()
    calm = measure_harm(play(), undefended)
    assert calm.harmed_hosts == []
    assert [s.done for s in calm.streams[:3]] == pytest.approx([300, 400, 400], rel=0.1)
    harm = measure_harm(play(drop_metrics_of_h2), undefended)
    assert harm.harmed_hosts == ["h2"]
    assert [(s.kind, s.done) for s in harm.losses] == [("video", 0)]


def test_the_generator_takes_a_route_only_to_a_routers_own_subnet_in_a_sealed_lab():
    with open_lab(SCENARIO, NO_DEFENCE, []) as lab:
        inside, nat = lab.network["h5"], lab.network["h4"]

        def attempt():
            return inside.run(*GENERATOR, "ping", "10.0.0.1", "--seconds", 0.1, check=False)

        assert '"answered"' in attempt()
        for place, kind, *change in (
            (inside, "route", "default", "via", "172.16.0.4"),
            (nat, "route", "default", "via", "10.0.0.2"),
            (lab.sandbox, "address", "10.9.9.9/32", "dev", "s1-eth3"),
        ):
            place.run("ip", kind, "add", *change)
            assert "route out" in attempt()
            place.run("ip", kind, "del", *change)
