"""Settings and an operator's commands, against imaginary switches."""

from ipaddress import ip_address, ip_network

import numpy as np
import pytest

from sdn_guard.core.commands import InstalledRules, Undrop
from sdn_guard.core.detection import detector
from sdn_guard.core.identities import ICMP, TCP, UDP, Direction, Flow, Port
from sdn_guard.core.mitigation import manual_blocks
from sdn_guard.detectors import load_model
from sdn_guard.errors import UserError
from sdn_guard.settings import SHIPPED_MODEL, Settings
from tests.frames import arp, mac_of
from tests.simulation import HOMES, A, N, Simulation, V, rate_model
from tests.traffic import Traffic

FLOOD, OTHER_FLOOD = (Traffic(HOMES[host], host, V, TCP, requests=3000) for host in (A, N))
ROUTER = {"sender": bytes([2, 0, 0, 0, 0, 9])}
AT_A = ip_address(A).packed


def states(simulation):
    return [block.state for block in simulation.guard.blocks.by_serial.values()]


@pytest.mark.parametrize(
    ("settings", "blocked"),
    [
        ({"allow": f"{A}, fd00::/64"}, {N}),
        ({"protect": "10.9.0.0/16"}, set()),
        ({"protect": f"{V}/32"}, {A, N}),
        ({"mode": "observe"}, set()),
    ],
)
def test_the_settings_say_who_may_be_blocked(settings, blocked):
    simulation = Simulation(**settings)
    simulation.run(1, FLOOD, OTHER_FLOOD)
    assert {address for _, address in simulation.blocked()} == blocked


def test_a_named_uplink_loses_only_the_floods_signature():
    simulation = Simulation(uplink_ports="1:1", block_whole_source=True)
    simulation.run(1, FLOOD)
    assert list(map(str, simulation.rules())) == [f"SYN to {V} on port 80"]


def test_only_an_operator_blocks_at_a_trusted_port():
    simulation = Simulation()
    simulation.run(1, FLOOD)
    assert simulation.blocked()
    trusting = Settings(trusted_ports="1:1"), load_model(SHIPPED_MODEL)
    simulation.obey(simulation.guard.reconfigure(*trusting, simulation.now))
    simulation.run(2, FLOOD)
    assert not simulation.blocked()
    simulation.obey(simulation.guard.operator.block(AT_A, 60, "", simulation.now))
    simulation.obey(simulation.guard.reconfigure(*trusting, simulation.now))
    simulation.run(0.5, Traffic(HOMES[N], N, V, TCP, requests=3000))
    assert simulation.blocked() == {(HOMES[A], A), (HOMES[N], N)}


def test_an_unblock_outlasts_the_next_polls_and_then_ends():
    simulation = Simulation(pardon_seconds=3)
    simulation.run(1, FLOOD)
    simulation.obey(simulation.guard.operator.unblock(None, AT_A, simulation.now))
    simulation.run(2.5, FLOOD)
    assert not simulation.blocked()
    simulation.run(1.5, FLOOD)
    assert simulation.blocked()


def test_a_proposed_block_drops_nothing_until_approved_and_is_then_renewed():
    simulation = Simulation(mode="approve", block_seconds=4)
    simulation.run(5, FLOOD)
    assert (states(simulation), simulation.drops) == (["pending"], [])
    (serial,) = simulation.guard.blocks.by_serial
    simulation.obey(simulation.guard.operator.approve(serial, simulation.now))
    simulation.run(6, FLOOD)
    assert (states(simulation), simulation.blocked()) == (["active"], {(HOMES[A], A)})
    with pytest.raises(UserError, match="does not await"):
        simulation.guard.operator.approve(serial, simulation.now)


def test_a_manual_block_waits_for_its_address_and_lasts_as_ordered():
    simulation, newcomer = Simulation(), "10.0.0.9"
    operator = simulation.guard.operator
    assert operator.block(ip_address(newcomer).packed, 6, "", simulation.now) == []
    simulation.run(5, Traffic(HOMES[N], newcomer, V, TCP, requests=3000))
    assert {(rule.protocol, rule.port) for rule in simulation.rules()} == {(None, HOMES[N])}
    simulation.run(2)
    assert (states(simulation), list(operator.manual_blocks)) == ([], [])


def test_an_allow_list_entry_lifts_blocks_and_bars_new_ones():
    simulation = Simulation()
    simulation.run(1, FLOOD)
    simulation.obey(simulation.guard.operator.allow(ip_network("10.0.0.0/31")))
    simulation.run(1, FLOOD)
    assert not simulation.blocked()
    with pytest.raises(UserError, match="allow-list"):
        simulation.guard.operator.block(AT_A, 5, "", simulation.now)


def test_a_reload_keeps_running_blocks_and_uses_the_new_model():
    simulation, video = Simulation(), Traffic(HOMES[N], N, V, UDP, plain=900, size=1200)
    simulation.run(1, FLOOD, video)
    before = list(simulation.drops)
    simulation.obey(simulation.guard.reconfigure(Settings(), rate_model(500), simulation.now))
    assert simulation.drops == before != []
    simulation.run(1, FLOOD, video)
    assert len(simulation.blocked()) == 2
    simulation.obey(
        simulation.guard.reconfigure(Settings(mode="observe"), rate_model(500), simulation.now)
    )
    assert not simulation.blocked()


def test_a_flood_of_allowed_untracked_sources_costs_other_newcomers_nothing():
    for allow, rules in (("10.200.0.0/16", 0), ("10.201.0.0/16", 1)):
        simulation = Simulation(allow=allow)
        for start in range(0, 6000, 100):
            sources = (f"10.200.{n >> 8}.{n & 255}" for n in range(start, start + 100))
            simulation.run(
                0.025,
                *(Traffic(HOMES[N], each, V, TCP, requests=40, macs=ROUTER) for each in sources),
            )
        assert len(simulation.rules()) == rules


def test_spared_floods_do_not_crowd_out_a_real_one(monkeypatch):
    monkeypatch.setattr(detector, "FLOWS_PER_SWITCH", 1)
    simulation = Simulation(allow=A)
    simulation.run(1, FLOOD, Traffic(HOMES[N], N, V, TCP, requests=900))
    assert simulation.blocked() == {(HOMES[N], N)}


def test_naming_an_uplink_narrows_its_running_block():
    simulation = Simulation(block_whole_source=True)
    simulation.run(1, FLOOD)
    changed = Settings(uplink_ports="1:1", block_whole_source=True), load_model(SHIPPED_MODEL)
    simulation.obey(simulation.guard.reconfigure(*changed, simulation.now))
    simulation.run(1, FLOOD)
    assert {rule.protocol for rule in simulation.rules()} == {TCP}


def test_a_shortened_manual_block_shortens_its_rule_although_the_host_has_gone_quiet():
    simulation = Simulation()
    simulation.obey(simulation.guard.operator.block(AT_A, 3000, "", simulation.now))
    simulation.run(32)
    simulation.obey(simulation.guard.operator.block(AT_A, 5, "", simulation.now))
    assert simulation.drops == [3000, 5]


def test_a_block_lifted_while_its_switch_was_away_is_not_adopted():
    simulation = Simulation()
    simulation.run(1, FLOOD)
    found, guard = InstalledRules(blocks=dict.fromkeys(simulation.rules(), 9)), simulation.guard
    guard.switch_lost(1)
    guard.operator.unblock(None, AT_A, simulation.now)
    commands = guard.switch_connected(1, [1], simulation.now, found)
    assert any(isinstance(command, Undrop) for command in commands)
    assert states(simulation) == []


def test_a_switch_with_no_ports_yet_is_counted_and_kept_up_to_date():
    simulation = Simulation()
    guard = simulation.guard
    guard.switch_connected(9, [], simulation.now)
    assert guard.overview(simulation.now)["topology"]["switches"] == [1, 2, 9]
    guard.operator.allow(ip_network("10.9.0.0/16"))
    assert {command.switch for command in guard.allow_list_changed()} == {1, 2, 9}


def overview(simulation):
    return simulation.guard.overview(simulation.now)


def responses(simulation):
    return [(each["source"], each["response"]) for each in overview(simulation)["floods"]]


def pings(*sources):
    return [Traffic(HOMES[N], source, V, ICMP, requests=40, macs=ROUTER) for source in sources]


@pytest.mark.parametrize(
    ("settings", "response"),
    [
        ({}, "stopped"),
        ({"block_whole_source": True}, "stopped"),
        ({"mode": "observe"}, "observed"),
        ({"mode": "approve"}, "proposed"),
        ({"allow": A}, "allowed"),
        ({"trusted_ports": "1:1"}, "trusted"),
        ({"protect": N}, "unprotected"),
    ],
)
def test_a_flood_is_reported_for_as_long_as_it_lasts_whatever_becomes_of_it(settings, response):
    simulation = Simulation(**settings)
    for _ in range(3):
        simulation.run(1.5, FLOOD)
        assert responses(simulation) == [(A, response)]
    assert overview(simulation)["victims"] == [V]
    simulation.run(2.5)
    assert responses(simulation) == []


@pytest.mark.parametrize("flows", [3, 700, 4000])
def test_the_top_talkers_are_the_fastest_flows(flows):
    simulation, draw = Simulation(), np.random.default_rng(flows)
    table, rates = simulation.table, draw.integers(0, 5000, flows) * draw.integers(0, 2, flows)
    ends = (Direction(n.to_bytes(4), AT_A, UDP) for n in range(flows))
    rows = [table.add(Flow(HOMES[N], each), None, simulation.now) for each in ends]
    table.note_rates(np.array(rows), rates, simulation.now)
    reported = [each["packet_rate"] for each in overview(simulation)["talkers"]]
    assert reported == sorted(rates[rates > 0], reverse=True)[:10]


def test_a_manual_block_is_no_attack_unless_a_flood_meets_it():
    simulation = Simulation()
    simulation.obey(simulation.guard.operator.block(AT_A, 60, "", simulation.now))
    simulation.run(2, Traffic(HOMES[A], A, V, UDP, plain=300))
    assert responses(simulation) == []
    simulation.run(2, FLOOD)
    assert responses(simulation) == [(A, "stopped")]


def test_a_manual_block_ends_the_trickle_of_a_narrow_one():
    simulation = Simulation()
    simulation.run(1, FLOOD)
    simulation.obey(simulation.guard.operator.block(AT_A, 60, "", simulation.now))
    assert simulation.run(1, FLOOD) == [0]


def test_a_prefix_is_blocked_but_for_its_allowed_addresses():
    simulation = Simulation()
    operator = simulation.guard.operator
    seen, allowed, later, outside = traffic = pings("10.1.0.1", "10.1.0.2", "10.1.0.3", "10.2.0.1")
    simulation.run(0.5, seen, allowed, outside)
    operator.allow(ip_network(allowed.source), until=simulation.now + 3)
    simulation.obey(operator.block(ip_network("10.1.0.0/16"), 60, "", simulation.now))
    assert simulation.blocked() == {(HOMES[N], seen.source)}
    simulation.run(0.1, later)
    assert simulation.run(1, *traffic) == pytest.approx([0, 1, 0, 1])
    simulation.run(2.5)
    assert simulation.run(1, *traffic) == pytest.approx([0, 0, 0, 1])
    with pytest.raises(UserError, match="within the manual block"):
        operator.unblock(None, ip_network(seen.source), simulation.now)
    simulation.obey(operator.block(ip_network(later.source), 30, "", simulation.now))
    simulation.obey(operator.unblock(None, ip_network("10.1.0.0/16"), simulation.now))
    assert simulation.run(1, *traffic) == pytest.approx([1, 1, 0, 1])
    assert simulation.drops[-1] == 30


def test_a_prefix_that_is_full_says_so_and_leaves_room_for_single_addresses(monkeypatch):
    monkeypatch.setattr(manual_blocks, "SOURCES_PER_PREFIX", 2)
    simulation = Simulation()
    operator = simulation.guard.operator
    operator.block(ip_network("10.1.0.0/16"), 60, "", simulation.now)
    simulation.run(0.2, *pings("10.1.0.1", "10.1.0.2"))
    assert overview(simulation)["full_manual_blocks"] == []
    simulation.run(0.2, *pings("10.1.0.3"))
    assert (overview(simulation)["full_manual_blocks"], len(simulation.rules())) == (
        ["10.1.0.0/16"],
        2,
    )
    simulation.obey(operator.block(ip_network("10.1.0.3"), 30, "", simulation.now))
    assert len(simulation.rules()) == 3


def test_every_address_cannot_be_blocked_at_once():
    with pytest.raises(UserError, match="every address"):
        Simulation().guard.operator.block(ip_network("0.0.0.0/0"), 60, "", 0)


def test_an_allowance_with_a_time_leaves_the_switches_when_it_is_up():
    simulation = Simulation()
    simulation.guard.operator.allow(ip_network(A), until=simulation.now + 2)
    simulation.obey(simulation.guard.allow_list_changed())
    assert simulation.run(1.5, FLOOD) == pytest.approx([1])
    simulation.run(1.5)
    simulation.obey(simulation.guard.operator.block(AT_A, 60, "", simulation.now))
    assert simulation.run(0.5, FLOOD) == [0]


def test_a_pardon_is_ended_at_its_own_port_alone():
    simulation = Simulation()
    operator = simulation.guard.operator
    simulation.run(1, FLOOD)
    simulation.obey(operator.unblock(None, AT_A, simulation.now))
    with pytest.raises(LookupError):
        operator.end_pardon([AT_A], HOMES[N])
    simulation.run(1.5, FLOOD)
    assert responses(simulation) == [(A, "pardoned")]
    operator.end_pardon([AT_A], HOMES[A])
    simulation.run(1, FLOOD)
    assert (responses(simulation), overview(simulation)["pardons"]) == ([(A, "stopped")], [])


def test_a_host_is_named_by_the_address_that_it_gives_as_its_own():
    simulation, port, own = Simulation(), Port(1, 5), "10.0.0.5"

    def names():
        (host,) = (
            each for each in overview(simulation)["topology"]["ports"] if each["macs"] == macs
        )
        return host["addresses"], host["unconfirmed"]

    macs = [mac_of(own).hex(":")]
    simulation.run(0.1, Traffic(port, "10.9.9.9", V, UDP, plain=40, macs={"sender": mac_of(own)}))
    assert names() == ([], ["10.9.9.9"])
    simulation.send(port, arp(own, to=mac_of(V)))
    assert names() == ([own], ["10.9.9.9"])
