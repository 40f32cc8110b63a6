"""What the generator sends, and where it refuses to."""

import json

import pytest

from benchmarks.stock_tools import stock_lab
from sdn_guard.lab.capture import Capture, finish
from sdn_guard.lab.generators import GENERATOR
from traffic_gen.stream import ATTACK_TTL, ATTACKS, BENIGN, CONNECTING_ATTACKS

ONE_WAY = ("video", "metrics", "multicast", "tunnel", "connect", "half-open", "typing", "long-poll")


@pytest.fixture(scope="module")
def lab():
    with stock_lab("single,3", {"mode": "observe"}) as lab:
        yield lab


def refusal(place, *arguments):
    process = place.start([*GENERATOR, *arguments, "--seconds", 0.1])
    said, _ = process.communicate()
    assert process.returncode == 1
    assert "Traceback" not in said
    return said


@pytest.mark.parametrize("family", ["ip", "ip6"])
def test_every_kind_arrives_at_its_rate_and_stops_by_itself(lab, family):
    server, client, other = lab.network.hosts
    capture, sent = Capture(server, f"{family} or arp or ether proto 0x88b5"), {}
    # An ARP flood leaves wrong entries behind, and any later connection would repeat its SYN.
    for kind in sorted((*BENIGN, *ATTACKS), key=lambda kind: kind == "discovery"):
        target = getattr(server, family)
        arguments = [target]
        if kind == "multicast":
            arguments = ["239.1.1.1" if family == "ip" else "ff15::1"]
        elif kind == "dhcp":
            arguments = ["10.255.255.255" if family == "ip" else "ff02::1"]
        elif kind.endswith("reflection"):
            arguments = [getattr(other, family), "--via", target]
        rate = 20 if kind in ("web", "connect") else 200
        said = client.run(*GENERATOR, kind, *arguments, "--rate", rate, "--seconds", 0.25)
        sent[kind] = outcome = json.loads(said)
        assert 0 < outcome["sent"] <= rate * 0.25 + 1, kind
        assert kind in (*ATTACKS, *ONE_WAY) or outcome["answered"] > 0, kind
    (packets,) = finish([capture])
    for kind, outcome in sent.items():
        during = (packets.time >= outcome["started"]) & (packets.time <= outcome["ended"] + 0.05)
        is_marked = packets.ttl == ATTACK_TTL
        if kind in CONNECTING_ATTACKS:  # they count their connections
            is_marked &= packets.has_tcp_flags(0x02)
        assert (during & is_marked).sum() == outcome["sent"] * (kind in ATTACKS), kind
        assert during.sum() >= outcome["sent"], kind


def test_it_refuses_off_a_mininet_host(lab):
    assert "not a Mininet host" in refusal(lab.sandbox, "syn", "127.0.0.1")


def test_it_refuses_addresses_outside_the_hosts_subnets(lab):
    server, client, _ = lab.network.hosts
    assert "not in this emulated host's subnets" in refusal(client.place, "udp", "127.0.0.1")
    assert "subnets" in refusal(client.place, "udp", server.ip, "--sources", "127.0.0.9")


def test_it_refuses_on_a_host_with_a_route_out(lab):
    server, client, other = lab.network.hosts
    client.run("ip", "route", "add", "default", "via", other.ip)
    try:
        assert "route out" in refusal(client.place, "syn", server.ip)
    finally:
        client.run("ip", "route", "del", "default")


def test_under_a_users_own_mininet_it_reaches_only_the_other_hosts(lab):
    server, client, _ = lab.network.hosts
    # An address beside the switches is how a machine on a real network looks to the generator.
    lab.sandbox.run("ip", "address", "add", "10.9.9.9/32", "dev", "s1-eth3")
    try:
        assert json.loads(client.run(*GENERATOR, "syn", server.ip, "--seconds", 0.1))["sent"]
        assert "does not belong to a host" in refusal(client.place, "syn", "10.9.9.9")
        assert "sealed lab" in refusal(client.place, "syn", server.ip, "--sources", "random")
    finally:
        lab.sandbox.run("ip", "address", "flush", "dev", "s1-eth3")
