"""The hard cases, judged on delivered packets. `make bench` holds all of them to deadlines."""

import pytest

from sdn_guard.lab.runner import Defence, run_scenario
from sdn_guard.lab.scenario import load_scenario
from sdn_guard.lab.scoring import score

MOST_RULES = {  # by scenario, and whether it runs over IPv6
    ("random-macs", False): 4,
    ("forged-mac", False): 2,
    ("uplink-forged", False): 4,
    ("uplink-nat", True): 2,
    ("uplink-forged-peer", False): 2,
    ("dns-reflection", False): 2,
    ("outside-reflection", True): 12,
    ("slow-attackers", False): 100,
    ("arp-flood", False): 4,
    ("short-pulses", False): 1,
    ("second-vector", True): 4,
    ("vlan-flood", False): 1,
    ("open-port-udp", True): 2,
    ("not-ip", False): 2,
}
BENIGN = [
    ("flash-crowd", False),
    ("busy-servers", False),
    ("look-alikes", False),
]


def play(name, ipv6):
    scenario = load_scenario(name).model_copy(update={"ipv6": ipv6})
    run = run_scenario(scenario, 1, Defence(), lambda _: None)
    assert "Traceback" not in run.log
    assert "refused a" not in run.log
    return score(run)


@pytest.mark.parametrize("case", MOST_RULES, ids=str)
def test_the_attack_is_stopped_and_the_rest_goes_on(case):
    result = play(*case)
    assert result.innocent_hosts_blocked == []
    assert 1 <= result.drop_rules_added <= MOST_RULES[case]
    for attack in result.attacks:
        assert attack.share_let_through_after["3"] < 0.05
        assert attack.let_through < 0.6 * attack.sent
    assert all(s.share_kept > 0.5 for s in result.streams if not s.starts_during_attack)


@pytest.mark.parametrize(("name", "ipv6"), BENIGN)
def test_benign_traffic_is_left_alone(name, ipv6):
    result = play(name, ipv6)
    assert result.benign["before"].throughput_mbps > 1
    assert result.blocks == result.innocent_hosts_blocked == []


def test_the_stream_that_starves_others_is_metered_and_its_twin_is_not():
    result = play("silent-port", ipv6=False)
    (line,) = result.blocks
    assert line.startswith("METERED 10.0.0.4 ")
    assert result.drop_rules_added == 0
    assert 0.2 < result.attacks[0].share_let_through_after["3"] < 0.95
