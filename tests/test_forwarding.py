"""Discovery and forwarding on random graphs, judged by where frames would go."""

import random
from collections import Counter

import networkx as nx
import pytest

from sdn_guard.core.commands import Role, SendFrame, SetFlooding, SetRole, SetRoute
from sdn_guard.core.identities import Port
from sdn_guard.core.network.discovery import Discovery
from sdn_guard.core.network.forwarding import HOSTS_PER_PORT, Forwarding
from sdn_guard.core.network.lldp import LldpProbes

HOST_PORT = 1


def mac(number):
    return b"\x02" + number.to_bytes(5, "big")


class Fabric:
    """Each switch has a host on port 1, and reaches switch N by port 100 + N."""

    def __init__(self, graph):
        self.graph, self.now = graph, 0.0
        self.discovery = Discovery()
        self.forwarding = Forwarding(self.discovery)
        self.roles, self.flooding, self.routes = {}, {}, {}

    def connect(self, switch):
        for number in (HOST_PORT, *(100 + other for other in self.graph[switch])):
            self.obey(self.discovery.port_up(Port(switch, number), self.now))

    def far_end(self, port):
        if self.graph.has_edge(port.switch, port.number - 100):
            return Port(port.number - 100, 100 + port.switch)
        return None

    def obey(self, commands):
        for command in commands:
            match command:
                case SetRole(port, role):
                    self.roles[port] = role
                case SetFlooding():
                    self.flooding[command.switch] = command
                case SetRoute(switch, address, out_port):
                    self.routes[switch, address] = out_port
                case SendFrame(switch, (number,), frame) if (
                    self.far_end(port := Port(switch, number)) in self.roles
                ):
                    self.obey(self.discovery.hear(self.far_end(port), frame, self.now))

    def run(self, seconds):
        for _ in range(round(seconds / 0.025)):
            self.now += 0.025
            self.obey(self.discovery.tick(self.now))
            self.obey(self.forwarding.update())
            self.send(min(self.graph), b"\xff" * 6)  # never a storm, even in passing

    def send(self, switch, destination):
        """How many copies each host gets, and how many switches were crossed."""
        arriving, received, hops = [Port(switch, HOST_PORT)], Counter(), 0
        while arriving:
            port = arriving.pop()
            flooding = self.flooding.get(port.switch)
            if self.roles.get(port) not in (Role.EDGE, Role.LINK) or not flooding:
                continue
            hops += 1
            assert hops < 1000, "a storm"
            route = self.routes.get((port.switch, destination))
            flooded = set() if port.number in flooding.spare_links else flooding.ports
            for out in ({route} if route else flooded) - {port.number}:
                if out == HOST_PORT:
                    received[port.switch] += 1
                elif far := self.far_end(Port(port.switch, out)):
                    arriving.append(far)
        return received, hops

    def check(self):
        for here in self.graph:
            assert self.send(here, b"\xff" * 6)[0] == Counter(set(self.graph) - {here})
            for there in set(self.graph) - {here}:
                shortest = nx.shortest_path_length(self.graph, here, there) + 1
                assert self.send(here, mac(there)) == (Counter([there]), shortest)


@pytest.mark.parametrize("seed", range(12))
def test_every_host_is_reached_once_by_a_shortest_path_through_failures(seed):
    draw = random.Random(seed)
    fabric = Fabric(nx.connected_watts_strogatz_graph(draw.randint(5, 9), 4, 0.5, seed=seed))
    for switch in draw.sample(list(fabric.graph), len(fabric.graph)):
        fabric.connect(switch)
        fabric.run(draw.choice([0, 0.05, 0.5]))
    fabric.run(0.5)
    for switch in fabric.graph:
        fabric.obey(fabric.forwarding.learn(mac(switch), Port(switch, HOST_PORT)))
    fabric.check()
    for is_silent in (True, False, True):
        bridges = {frozenset(edge) for edge in nx.bridges(fabric.graph)}
        near, far = draw.choice([e for e in fabric.graph.edges if frozenset(e) not in bridges])
        fabric.graph.remove_edge(near, far)
        if not is_silent:
            fabric.obey(fabric.discovery.port_down(Port(near, 100 + far)))
        fabric.run(1.5 if is_silent else 0.05)
        fabric.check()
        assert fabric.roles[Port(far, 100 + near)] is Role.LINK


def test_a_host_cannot_pass_its_port_off_as_a_link():
    discovery, here, there = Discovery(), Port(1, 1), Port(2, 1)
    for port in (here, there):
        discovery.port_up(port, 0)
    own = next(
        c.frame
        for c in discovery.tick(0)
        if isinstance(c, SendFrame) and (c.switch, *c.ports) == here
    )
    edited = own[:24] + b"\x02" + own[25:]
    assert edited[:30] == LldpProbes().frame(there)[:30]
    for frame in (own, edited, LldpProbes().frame(there), own[:20]):
        assert discovery.hear(here, frame, 0) == []
    discovery.port_down(here)
    discovery.port_up(here, 1)
    discovery.tick(1)
    assert discovery.hear(there, own, 1) == []


def test_a_port_holds_a_bounded_number_of_hosts():
    forwarding = Forwarding(Discovery())
    forwarding.learn(mac(0), Port(1, 2))
    for number in range(1, 3 * HOSTS_PER_PORT):
        forwarding.learn(mac(number), Port(1, 1))
    known = [n for n in range(3 * HOSTS_PER_PORT) if forwarding.location(mac(n))]
    assert len(known) == HOSTS_PER_PORT + 1
    assert 0 in known
