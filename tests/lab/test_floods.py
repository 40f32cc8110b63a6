"""Stock Mininet and stock tools, judged by the packets that reach the victim."""

import re
import shlex
import sys
import time

import pytest

from benchmarks.stock_tools import FLOODS, flood, load_heavily, start_hping, stock_lab, watch_hping
from sdn_guard.lab.capture import finish
from sdn_guard.lab.runner import Defence
from sdn_guard.lab.sandbox import wait_for


def test_floods_are_stopped_at_their_own_ports_and_others_go_on():
    """test_install.py does the like on os-ken."""
    with stock_lab("linear,6") as lab:
        victim, bystander, *attackers = lab.network.hosts
        for attacker, options in zip(attackers, FLOODS.values(), strict=True):
            attacker.run("iperf3", "-c", victim.ip, "-t1")
            arrivals, ended = flood(attacker, victim, options, seconds=3)
            assert len(arrivals) > 0
            assert ended - arrivals[-1] > 1, options
            assert not attacker.reaches(victim.ip)
            assert bystander.reaches(victim.ip)
        blocks = lab.controller.blocks()
        assert [block.address for block in blocks] == [host.ip for host in attackers]
        assert [block.port for block in blocks] == [(n, 1) for n in range(3, 7)]
        for block, kind in zip(blocks, ("SYN", "UDP", "ICMP", "SYN"), strict=True):
            assert re.search(
                rf"{kind} flood on {victim.ip} at [\d,]+ packets/s, because \w+ ", block.line
            )


@pytest.mark.parametrize("options", ["-i u400 -S", "-i u400 --udp -d 1200"])
def test_a_block_lasts_as_long_as_the_flood_and_no_longer(options):
    with stock_lab("single,2", {"block_seconds": 4}) as lab:
        victim, attacker = lab.network.hosts
        attacker.start("ping", "-q", "-i0.2", "-w60", victim.ip)
        hping = start_hping(attacker, victim, options, seconds=11)
        lab.controller.wait_for("BLOCKED")
        time.sleep(0.5)
        capture = watch_hping(victim)
        rules = lab.sandbox.run("ovs-ofctl", "-OOpenFlow13", "dump-flows", "s1")
        assert re.search(rf"hard_timeout=4.*in_port=2,nw_src={attacker.ip} actions=drop", rules)
        hping.wait()
        assert len(finish([capture])[0].time) == 0
        wait_for(lambda: attacker.reaches(victim.ip), "the block to end", 15)
        lab.controller.wait_for("RELEASED")
        assert len(lab.controller.blocks()) == 1


def test_where_counters_are_slow_to_refresh_a_new_flood_is_stopped_by_its_meters():
    """Filling a switch takes too long here: `make bench` does that."""
    never_refreshed = """
from sdn_guard.openflow import launcher, patches
patches.prepare_eventlet(patch_threads=True)
from sdn_guard.core.flows.polling import Poller
Poller._refresh_seconds = lambda *_: 60
launcher.main(["sdn_guard.app"])
"""
    defence = Defence(command=shlex.join([sys.executable, "-c", never_refreshed]))
    with stock_lab("single,5", defence=defence) as lab:
        victim, *attackers = lab.network.hosts
        for attacker in attackers:  # a stray packet of a host's own may spoil its count
            start_hping(attacker, victim, FLOODS["SYN flat out"], seconds=1).wait()
            if lab.controller.blocks():
                break
        assert [block.address for block in lab.controller.blocks()] == [attacker.ip]


def test_heavy_benign_traffic_is_left_alone():
    with stock_lab("linear,3") as lab:
        load_heavily(lab)
        assert " 0% dropped" in lab.network.cli("pingall")
        assert not lab.controller.blocks()
