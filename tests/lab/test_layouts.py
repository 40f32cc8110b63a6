"""Innocent traffic keeps flowing in layouts that make it look unanswered, lost or flooded."""

import re
import time
from dataclasses import replace

from sdn_guard.lab.capture import Capture, finish
from sdn_guard.lab.generators import Generators, start_servers
from sdn_guard.lab.network import Network
from sdn_guard.lab.runner import Defence
from sdn_guard.lab.sandbox import wait_for
from sdn_guard.lab.scenario import Planned
from tests.lab.cabling import (
    POP_TAG,
    PUSH_TAG,
    SWITCH,
    add_flows,
    insert_bond,
    insert_bridge,
    make_trunk_and_access_ports,
    port_of,
)
from traffic_gen.stream import Stream

LEAST_SHARE = 0.95
SECONDS = 4
DISCOVERY_SECONDS = 0.5
PINGS_PER_SECOND = 20
HEADER_BYTES = {"tcp": 66, "udp": 42}  # with Ethernet, IPv4 and TCP's timestamp option


def start_network(sandbox, topology="single,3", rules=(), **settings):
    controller = Defence(settings).start(sandbox)
    # Fixed MAC addresses hash to the same buckets of a bond in every run.
    network = Network(sandbox, topology, ["--mac"])
    add_flows(sandbox, SWITCH, *rules)
    # A network that forwards by itself works before the controller has found its links.
    time.sleep(DISCOVERY_SECONDS)
    return controller, network.wait_until_connected()


def shell(host, *commands):
    host.run("sh", "-ec", "\n".join(commands))


class Pings:
    """From an innocent to a third host, for as long as the innocent works."""

    def __init__(self, innocent, bystander, seconds=SECONDS):
        wait_for(lambda: innocent.reaches(bystander.ip), "the layout to carry traffic")
        self._count = seconds * PINGS_PER_SECOND
        self._ping = innocent.start(
            "ping", "-q", "-W1", "-i", 1 / PINGS_PER_SECOND, "-c", self._count, bystander.ip
        )

    def share_answered(self):
        said, _ = self._ping.communicate(timeout=60)
        return int(re.search(r"(\d+) received", said)[1]) / self._count


def assert_unharmed(share_of_work, pings):
    shares = {"work": float(share_of_work), "pings": pings.share_answered()}
    assert min(shares.values()) >= LEAST_SHARE, shares


def plan(sender, kind, receiver, rate, seconds=SECONDS, **options):
    return Planned(sender.name, Stream(kind, (receiver.ip,), rate, seconds=seconds, **options))


def assert_stream_unharmed(network, stream, receiver, bystander, beside=()):
    """Run a planned UDP stream, and count its datagrams at the receiver."""
    sender = network[stream.host]
    start_servers([receiver])
    capture = Capture(receiver, f"udp and src {sender.ip}")
    generators = Generators(network, [stream, *beside])
    pings = Pings(sender, bystander, stream.stream.seconds)
    generators.cue()
    sent = generators.finish()[0].outcome.sent
    assert_unharmed(len(finish([capture])[0].time) / sent, pings)


def assert_transfer_unharmed(
    client, server, bystander, address=None, protocol="tcp", mbps=10, is_download=False
):
    """Run a paced iperf3, and count its payload at the receiver: cut off, it reports nothing."""
    sender, receiver = (server, client) if is_download else (client, server)
    address = address or server.ip
    server.start("iperf3", "--server", "--bind", server.ip, "--logfile", "/dev/null")
    wait_for(lambda: server.run("ss", "-Htln", "sport = :5201"), "iperf3 to listen")
    wait_for(lambda: client.reaches(address), "the server to answer")
    capture = Capture(receiver, f"{protocol} port 5201")
    pings = Pings(sender, bystander)
    wanted = SECONDS * mbps * 125_000
    client.run(
        # The spare seconds let it catch up after a pause of a busy machine.
        *("timeout", "--signal=KILL", SECONDS + 1.5, "iperf3", "--client", address),
        *("--bitrate", f"{mbps}M", "--bytes", wanted, "--length", 1250),
        *["--udp"] * (protocol == "udp"),
        *["--reverse"] * is_download,
        check=False,
    )
    payloads = finish([capture])[0].size - HEADER_BYTES[protocol]
    assert_unharmed(payloads.sum() / wanted, pings)


def test_a_client_keeps_connecting_when_its_servers_mac_address_fails_over(sandbox):
    _, network = start_network(sandbox, "single,4")
    client, primary, standby, bystander = network.hosts
    start_servers([primary, standby])
    capture = Capture(client, "tcp[tcpflags] == tcp-syn | tcp-ack")
    # This client opens 600 connections a second on a timer, whether or not they are answered.
    burst, half = 6, SECONDS / 2
    halves = [
        plan(client, "connect", primary, 100, half, size=burst, start=start) for start in (0, half)
    ]
    generators = Generators(network, halves)
    pings = Pings(client, bystander)
    generators.cue()
    time.sleep(0.8)
    # The primary falls silent with its link still up, so the switch reports no change of port.
    shell(primary, f"ip address flush dev {primary.interface}")
    shell(
        standby,
        f"sysctl net.ipv4.conf.{standby.interface}.arp_notify=1",
        f"ip address add {primary.ip}/8 dev {standby.interface}",
        f"ip link set {standby.interface} address {primary.mac}",
    )
    # The failover itself loses connections, with or without a defence, so its half is not judged.
    afterwards = generators.finish()[1].outcome
    accepted = (finish([capture])[0].time >= afterwards.started).sum()
    assert_unharmed(accepted / (afterwards.sent * burst), pings)


def test_an_upload_whose_replies_pass_a_switch_that_has_lost_its_controller(sandbox):
    controller, network = start_network(sandbox, "linear,2,2", forwarding="normal")
    client, bystander, server = network["h1s1"], network["h2s1"], network["h1s2"]
    # Removing the controller would clear the switch's rules, so it is sent to a closed port.
    sandbox.run("ovs-vsctl", "set-controller", "s2", "tcp:127.0.0.1:6700")
    controller.wait_for("switch 2 disconnected")
    assert_transfer_unharmed(client, server, bystander)


def test_an_upload_whose_replies_carry_two_vlan_tags(sandbox):
    _, network = start_network(sandbox)
    client, server, bystander = network.hosts
    client_port, server_port = port_of(client), port_of(server)
    # Open vSwitch looks past one tag only, so each tag takes a bridge at either end.
    for _ in range(2):
        server_port = insert_bridge(sandbox, server_port, from_host=[f"tcp,{PUSH_TAG}"])
        client_port = insert_bridge(sandbox, client_port, to_host=[POP_TAG])
    assert_transfer_unharmed(client, server, bystander)


def test_a_server_behind_a_virtual_address_in_the_users_table(sandbox):
    virtual_ip = "10.0.0.100"
    _, network = start_network(sandbox, rules=["table=5,priority=0,actions=NORMAL"], forwarding=5)
    client, server, bystander = network.hosts
    add_flows(
        sandbox,
        SWITCH,
        f"table=5,ip,nw_dst={virtual_ip},actions=mod_nw_dst:{server.ip},NORMAL",
        f"table=5,ip,nw_src={server.ip},nw_dst={client.ip},actions=mod_nw_src:{virtual_ip},NORMAL",
    )
    shell(client, f"ip neighbour add {virtual_ip} lladdr {server.mac} dev {client.interface}")
    assert_transfer_unharmed(client, server, bystander, virtual_ip, is_download=True)


def test_a_stream_that_leaves_over_an_idle_bond(sandbox):
    _, network = start_network(sandbox, forwarding="normal")
    sender, receiver, bystander = network.hosts
    # The receiver is heard on one member, which delivers only the lesser of its two streams.
    insert_bond(sandbox, port_of(receiver), [[sender], [receiver, bystander]])
    network.wait_until_connected()
    stream, lesser = plan(sender, "video", receiver, 500), plan(bystander, "video", receiver, 200)
    assert_stream_unharmed(network, stream, receiver, bystander, beside=[lesser])


def test_small_datagrams_from_a_trunk_to_an_access_port_beside_a_tcp_connection(sandbox):
    _, network = start_network(sandbox, forwarding="normal")
    sender, receiver, bystander = network.hosts
    make_trunk_and_access_ports(sandbox, sender, [receiver, bystander])
    network.wait_until_connected()
    # The tag that the switch strips is a twentieth of each frame, which takes a while to add up.
    seconds = 7
    stream = plan(sender, "video", receiver, 1500, seconds, size=32)
    # A connection that pauses looks like one that gives way to the stream.
    requests = plan(bystander, "rpc", receiver, 50, seconds, shape="pulse")
    assert_stream_unharmed(network, stream, receiver, bystander, beside=[requests])


def test_a_stream_through_a_gateway_that_never_sends_from_its_virtual_mac_address(sandbox):
    virtual_mac, remote_ip = "00:00:5e:00:01:01", "10.1.0.1"
    _, network = start_network(sandbox)
    sender, gateway, bystander = network.hosts
    # The gateway's ARP bodies name the virtual address, and its frames come from the real one.
    insert_bridge(
        sandbox,
        port_of(gateway),
        from_host=[f"actions=mod_dl_src:{gateway.mac}"],
        to_host=[f"dl_dst={gateway.mac},actions=mod_dl_dst:{virtual_mac}"],
    )
    shell(
        gateway,
        f"ip link set {gateway.interface} address {virtual_mac}",
        # It stands in for the host beyond it, and like a router does no ARP in that host's name.
        f"ip address add {remote_ip}/32 dev lo",
        "sysctl net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2",
    )
    shell(
        sender,
        f"ip neighbour flush dev {sender.interface}",
        f"ip route add {remote_ip} via {gateway.ip}",
    )
    remote = replace(gateway, ip=remote_ip)
    assert_transfer_unharmed(sender, remote, bystander, protocol="udp", mbps=5)


def test_a_stream_from_a_trunk_to_a_silent_host_on_an_access_port(sandbox):
    unheard_mac = "02:00:00:00:00:99"
    _, network = start_network(sandbox, forwarding="normal")
    sender, receiver, bystander = network.hosts
    make_trunk_and_access_ports(sandbox, sender, [receiver, bystander])
    shell(
        receiver,
        f"sysctl net.ipv6.conf.{receiver.interface}.disable_ipv6=1",
        f"ip link set {receiver.interface} address {unheard_mac}",
    )
    shell(sender, f"ip neighbour replace {receiver.ip} lladdr {unheard_mac} dev {sender.interface}")
    assert_stream_unharmed(network, plan(sender, "video", receiver, 500), receiver, bystander)
