"""Settings and an operator's commands, against imaginary switches."""

from ipaddress import ip_address, ip_network

import pytest

from sdn_guard.core.commands import InstalledRules, Undrop
from sdn_guard.core.detection import detector
from sdn_guard.core.identities import TCP, UDP
from sdn_guard.detectors import load_model
from sdn_guard.errors import UserError
from sdn_guard.settings import SHIPPED_MODEL, Settings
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
    assert (states(simulation), operator.manual_blocks) == ([], {})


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
