"""The kernel datapath, with offloads on. All of it shares one lab, as it may be in the emulator.

`make kernel` runs it. Waits are long, and end as soon as the outcome shows.
"""

import json
import os
import re
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from sdn_guard.lab.controller import Controller, logged_blocks
from sdn_guard.lab.generators import GENERATOR
from sdn_guard.lab.network import Network
from sdn_guard.lab.sandbox import child_of, sealed, wait_for
from traffic_gen.stream import ATTACK_TTL

PATIENCE = 60
LONGEST_FRAME = 1518
SYNS, DATAGRAMS, PINGS = "-S -p 80", "--udp -p 9", "--icmp"
# Each write is one packet to the datapath, and so many datagrams of 1,400 bytes on a wire.
UDP_STREAM = """
import os, socket, sys, time
address, segments, rate, seconds = sys.argv[1], *map(int, sys.argv[2:])
sender, began = socket.socket(type=socket.SOCK_DGRAM), time.monotonic()
sender.setsockopt(socket.SOL_UDP, 103, 1400)  # UDP_SEGMENT
noise = os.urandom(1 << 17)
for number in range(rate * seconds):
    sender.sendto(noise[number:][: segments * 1400], (address, 7000))
    time.sleep(max(began + number / rate - time.monotonic(), 0))
"""


class Lab(NamedTuple):
    sandbox: object
    controller: Controller
    hosts: list

    def rules_made(self):
        return logged_blocks(self.controller.log(), "LIMITED|METERED")


class Counts(NamedTuple):
    bytes_in: int
    packets_in: int
    bytes_out: int
    packets_out: int


@pytest.fixture(scope="module")
def lab():
    with sealed("kernel") as sandbox:
        controller = Controller(sandbox, {"http": "off"})
        network = Network(sandbox, "single,5")
        controller.wait_for("switch 1 connected", 5 * PATIENCE)
        server = network.wait_until_connected().hosts[0]
        # It takes the streams' datagrams in silence.
        rules = "type filter hook input priority 0; udp dport 7000 drop"
        server.run("nft", f"table ip lab {{ chain lab {{ {rules}; }}; }}")
        server.start("iperf3", "--server", "--logfile", "/dev/null")
        yield Lab(sandbox, controller, network.hosts)
        assert "Traceback" not in controller.log()


@pytest.fixture(autouse=True)
def show_the_log_of_a_failure(lab):
    yield
    print(lab.controller.log())


def counts(place, interface):
    table = Path(f"/proc/{place.pid}/net/dev").read_text()
    numbers = re.search(rf"\b{interface}:(.*)", table)[1].split()
    return Counts(*(int(numbers[column]) for column in (0, 1, 8, 9)))


@contextmanager
def running(place, *command):
    process = place.start(["timeout", 2 * PATIENCE, *command])
    try:
        yield
        assert process.poll() is None, process.stdout.read()
    finally:
        if process.poll() is None:
            os.kill(child_of(process.pid), signal.SIGTERM)
        process.wait()


@contextmanager
def stopped_flood(sender, receiver, address, options):
    """Flood until it arrives no more, and go on. Each end is a place and its interface."""
    command = "hping3", "-q", "-i", "u500", "--ttl", ATTACK_TTL, *options.split(), address

    def only_trickles():
        sent, arrived, began = counts(*sender), counts(*receiver), time.monotonic()
        time.sleep(0.5)
        arrived = counts(*receiver).packets_in - arrived.packets_in
        sent = counts(*sender).packets_out - sent.packets_out
        return sent > 100 and arrived < 10 + 20 * (time.monotonic() - began) < sent / 4

    before = counts(*receiver).packets_in
    with running(sender[0], *command):
        wait_for(lambda: counts(*receiver).packets_in > before + 50, "the flood to arrive")
        wait_for(only_trickles, "the flood to be stopped", PATIENCE)
        yield


def end_of(host, interface=None):
    return host.place, interface or host.interface


def reaches(place, address):
    return "bytes from" in place.run("ping", "-c1", "-w10", address, check=False)


def transfer(client, address, *options):
    """What iperf3's server received. It is not always ready for the next client at once."""

    def attempt():
        said = client.run("iperf3", "-J", "-c", address, *options, check=False)
        return json.loads(said)["end"].get("sum_received")

    return wait_for(attempt, "iperf3", PATIENCE)


def test_it_is_the_kernels_datapath_and_the_lab_is_sealed(lab):
    assert lab.sandbox.run("ovs-appctl", "dpctl/dump-dps").split() == ["system@ovs-system"]
    probe = "from traffic_gen.containment import survey; print(survey().is_sealed)"
    assert lab.hosts[1].run(sys.executable, "-c", probe) == "True\n"


@pytest.mark.parametrize("offload", ["off", "on"], ids=["to a wire", "to a virtual machine"])
def test_bulk_tcp_passes(lab, offload):
    """From a wire, the answers to one packet of 64 KB are many."""
    server, client, *_ = lab.hosts
    lab.sandbox.run("ethtool", "-K", "s1-eth1", "tso", offload, "gso", offload)
    before = counts(*end_of(client))
    assert transfer(client, server.ip, "-t2")["bytes"] > 500_000
    after = counts(*end_of(client))
    size = (after.bytes_out - before.bytes_out) / (after.packets_out - before.packets_out)
    assert size > 2 * LONGEST_FRAME
    assert not lab.rules_made()


def test_bulk_udp_passes(lab):
    server, client, *_ = lab.hosts
    before = counts(*end_of(server)).bytes_in
    client.run(sys.executable, "-Sc", UDP_STREAM, server.ip, 44, 100, 2)
    assert counts(*end_of(server)).bytes_in - before >= 200 * 44 * 1400
    assert not lab.rules_made()


def test_offloaded_packets_that_reach_the_controller_are_read_as_their_own_flows(lab):
    """With its count entries gone, a transfer's packets come to us, and it gets them again."""
    server, client, *_ = lab.hosts
    its_own = f"tcp,nw_src={client.ip},nw_dst={server.ip}"

    def ofctl(command, match):
        return lab.sandbox.run("ovs-ofctl", "-OOpenFlow13", command, "s1", match)

    before = counts(*end_of(server)).bytes_in
    with running(client.place, "iperf3", "-c", server.ip, "-t", 100, "-b", "20M"):
        wait_for(lambda: counts(*end_of(server)).bytes_in > before + 1e6, "the transfer")
        ofctl("del-flows", its_own)
        wait_for(lambda: re.search(r"n_bytes=\d{6}", ofctl("dump-flows", its_own)), "its entries")
    assert "nw_src" not in ofctl("dump-flows", "ip,nw_src=0.0.0.0")  # as malformed IP would have
    assert not lab.rules_made()


def test_offloaded_packets_pass_a_rate_limit(lab):
    server, hog, neighbour, *_ = lab.hosts
    stream = sys.executable, "-Sc", UDP_STREAM, server.ip
    queue = "tc", "qdisc", "replace", "dev", "s1-eth1", "root"
    lab.sandbox.run(*queue, "tbf", "rate", "4mbit", "burst", "16k", "limit", "100k")
    try:
        with (
            running(hog.place, *stream, 44, 20, 100),
            running(neighbour.place, *stream, 1, 20, 100),
        ):
            lab.controller.wait_for(f"METERED {hog.ip} ", PATIENCE)
            time.sleep(1)
            before, began = counts(*end_of(server)).bytes_in, time.monotonic()
            time.sleep(2)
            arrived = counts(*end_of(server)).bytes_in - before
            assert arrived / (time.monotonic() - began) > 150_000  # the neighbour sends 29,000
    finally:
        lab.sandbox.run(*queue, "noqueue")


@pytest.mark.parametrize("spoofed", [False, True], ids=["true", "spoofed"])
@pytest.mark.parametrize("options", [SYNS, DATAGRAMS], ids=["SYN", "UDP"])
def test_a_flood_is_stopped_and_its_neighbour_is_not(lab, options, spoofed):
    victim, neighbour, *attackers = lab.hosts
    attacker, sources = attackers[spoofed], "--rand-source" if spoofed else ""
    with stopped_flood(end_of(attacker), end_of(victim), victim.ip, f"{options} {sources}"):
        assert reaches(neighbour.place, victim.ip)
    assert (1, 1) not in {rule.port for rule in lab.rules_made()}


def test_a_flood_in_a_vlan_is_stopped_and_a_transfer_there_is_not(lab):
    server, client, *_, attacker = lab.hosts
    for number, host in enumerate((server, client, attacker), 1):
        host.run(
            *("sh", "-ec"),
            f"ip link add link {host.interface} name tagged up type vlan id 10\n"
            f"ip address add 172.16.10.{number}/24 dev tagged",
        )
    with stopped_flood(end_of(attacker, "tagged"), end_of(server, "tagged"), "172.16.10.1", SYNS):
        assert transfer(client, "172.16.10.1", "-t1")["bytes"] > 100_000


@pytest.mark.parametrize(("port", "subnet"), [("inner", "172.16.1"), ("s1", "172.16.2")])
def test_a_flood_from_an_internal_port_at_a_silent_victim_is_stopped(lab, port, subnet):
    """s1 is the bridge's own port, LOCAL. The sandbox stands for the host that runs the switch."""
    sandbox, victim = lab.sandbox, lab.hosts[0]
    if port != "s1":
        sandbox.run(
            "ovs-vsctl", "add-port", "s1", port, "--", "set", "interface", port, "type=internal"
        )
    sandbox.run("sh", "-ec", f"ip address add {subnet}.2/24 dev {port}; ip link set {port} up")
    victim.run("ip", "address", "add", f"{subnet}.1/24", "dev", victim.interface)
    try:
        wait_for(lambda: reaches(sandbox, f"{subnet}.1"), "the port to open")
        victim.set_sysctls("ipv4.icmp_echo_ignore_all=1")
        with stopped_flood((sandbox, port), end_of(victim), f"{subnet}.1", PINGS):
            assert f"{subnet}.2" in {rule.address for rule in lab.rules_made()}
    finally:
        victim.set_sysctls("ipv4.icmp_echo_ignore_all=0")
        sandbox.run("ip", "address", "flush", "dev", port)


def test_a_ping_is_timed_even_if_later_ones_are_sent_before_its_answer(lab):
    """It is here because a kernel with this datapath has netem too."""
    server, _, client, *_ = lab.hosts  # a generator refuses to run beside a VLAN device
    queue = "tc", "qdisc", "replace", "dev", client.interface, "root"
    client.run(*queue, "netem", "delay", "200ms")
    try:
        said = client.run(*GENERATOR, "ping", server.ip, "--rate", 20, "--seconds", 3)
    finally:
        client.run(*queue, "noqueue")
    assert min(seconds for _, seconds in json.loads(said)["round_trips"]) >= 0.2
