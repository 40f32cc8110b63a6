import re
import time

import pytest

from benchmarks.stock_tools import cut_link, stock_lab
from sdn_guard.lab.capture import Capture, finish
from sdn_guard.lab.controller import Controller
from sdn_guard.lab.network import Network
from sdn_guard.lab.runner import topology_options
from sdn_guard.lab.sandbox import wait_for
from sdn_guard.lab.scenario import parse_topology


@pytest.mark.parametrize("topology", ["single,4", "linear,4", "tree,2,3", "torus,3,3"])
def test_pingall_passes_at_once_and_a_broadcast_arrives_once(sandbox, topology):
    controller = Controller(sandbox).wait_until_ready()
    network = Network(sandbox, topology, ["--wait"])
    assert " 0% dropped" in network.cli("pingall")
    first, *others = network.hosts
    assert first.reaches(others[-1].ip6)

    captures = [Capture(host, "ip dst 10.255.255.255") for host in others]
    first.run("ping", "-b", "-c1", "-W0.2", "10.255.255.255", check=False)
    assert [len(packets.time) for packets in finish(captures)] == [1] * len(others)
    assert not re.search("BLOCKED|refused|Traceback", controller.log())


@pytest.mark.parametrize("topology", ["ring,4", "leafspine", "fattree,4", "edge,2,5"])
def test_our_topologies_work_under_mn_as_their_layouts_say(sandbox, topology):
    Controller(sandbox).wait_until_ready()
    network = Network(sandbox, *topology_options(topology, None)).wait_until_connected()
    layout, links = parse_topology(topology), network.cli("links")
    for host in layout.hosts:
        assert "{}-eth0<->s{}-eth{} ".format(host, *layout.port_of(host)) in links
    if layout.outside_addresses:
        assert network["h1"].reaches("10.200.0.5")
        assert network["h1"].reaches("fd00::c8:5")


@pytest.mark.parametrize("is_silent", [False, True])
def test_traffic_finds_another_way_when_a_link_fails(is_silent):
    with stock_lab("torus,3,3") as lab:
        near, far = lab.network["h1x1"], lab.network["h1x2"]
        ping = near.start("ping", "-i0.02", "-c250", "-W1", far.ip)
        time.sleep(0.5)
        cut_link(lab, "s1x1", "s1x2", is_silent)
        answered = [int(n) for n in re.findall(r"icmp_seq=(\d+) ttl", ping.communicate()[0])]
        assert answered[-1] == 250
        assert len(answered) < 250 or not is_silent


def test_a_host_may_move_and_move_back():
    with stock_lab("linear,3") as lab:
        mover, other = lab.network["h1"], lab.network["h2"]
        for leaves, joins in (("s1", "s3"), ("s3", "s1")):
            lab.sandbox.run("ovs-vsctl", "del-port", leaves, "s1-eth1")
            lab.sandbox.run("ovs-vsctl", "add-port", joins, "s1-eth1")
            assert wait_for(lambda: other.reaches(mover.ip), "the moved host", 20)
