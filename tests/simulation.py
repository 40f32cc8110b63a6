"""A Guard joined to imaginary switches that count traffic and obey its commands."""

from collections import defaultdict
from dataclasses import dataclass, field
from ipaddress import ip_address

import numpy as np

from sdn_guard.commands import CountFlow, DropSource, ForgetFlow, ReadCounters
from sdn_guard.detectors import Model, load_model
from sdn_guard.detectors.tree import Leaf, Split
from sdn_guard.features.flow_table import FlowTable
from sdn_guard.features.readings import FlowReading, PortReading
from sdn_guard.guard import Guard
from sdn_guard.identities import Direction, Flow, Port
from sdn_guard.polling import TICK_SECONDS
from sdn_guard.settings import SHIPPED_MODEL, Settings
from tests.frames import frame

PORTS = range(1, 9)


def rate_model(threshold):
    """A careless model, which calls everything fast an attack."""
    split = Split(feature=0, threshold=float(threshold), missing_left=True, left=1, right=2)
    leaves = [Leaf(probabilities=shares, rows=1) for shares in ([1.0, 0.0], [0.0, 1.0])]
    return Model(
        detector="test", features=["pktrate"], classes=[0, 1], training={}, tree=[split, *leaves]
    )


@dataclass
class Traffic:
    """Packets per second, by Counter."""

    port: Port
    source: str
    destination: str
    protocol: int
    plain: float = 0
    requests: float = 0
    accepts: float = 0
    resets: float = 0
    size: int = 60
    macs: dict = field(default_factory=dict)

    @property
    def rates(self):
        return np.array([self.plain, self.requests, self.accepts, self.resets], float)

    @property
    def flow(self):
        ends = (ip_address(each).packed for each in (self.source, self.destination))
        return Flow(self.port, Direction(*ends, self.protocol))


class Simulation:
    def __init__(self, model=None, switches=(1, 2), per_port=64, record=None, **settings):
        self.table = FlowTable(limit=1000, per_port=per_port)
        self.guard = Guard(
            Settings(**settings), model or load_model(SHIPPED_MODEL), record, self.table
        )
        self.now = 100.0
        self.entries = {}  # flow: [ticket, installed at, packets, bytes]
        self.port_packets = defaultdict(float)
        self.drops = []  # (time, command)
        self.mute_switches = set()
        for switch in switches:
            self.obey(self.guard.switch_connected(switch, PORTS, self.now))
        self.run(1)

    def blocked(self):
        return {
            (drop.source.port, str(ip_address(drop.source.address)))
            for time, drop in self.drops
            if self.now < time + drop.seconds
        }

    def packet_in(self, port, data):
        self.obey(self.guard.packet_in(port, data, True, self.now))

    def run(self, seconds, *traffic):
        for _ in range(round(seconds / TICK_SECONDS)):
            for each in traffic:
                if each.flow not in self.entries:
                    self.packet_in(
                        each.port, frame(each.source, each.destination, each.protocol, **each.macs)
                    )
                packets = each.rates * TICK_SECONDS
                self.port_packets[each.port] += packets.sum()
                if entry := self.entries.get(each.flow):
                    entry[2] += packets
                    entry[3] += packets * each.size
            self.now += TICK_SECONDS
            self.obey(self.guard.tick(self.now))

    def obey(self, commands):
        for command in commands:
            match command:
                case CountFlow(flow, ticket):
                    self.entries[flow] = [ticket, self.now, np.zeros(4), np.zeros(4)]
                case ForgetFlow(_, ticket):
                    self.entries = {f: e for f, e in self.entries.items() if e[0] != ticket}
                case DropSource():
                    self.drops.append((self.now, command))
                    self.guard.block_answered(command.serial, None)
                case ReadCounters(switch, with_flows) if switch not in self.mute_switches:
                    flows = self._flows(switch) if with_flows else None
                    self.obey(
                        self.guard.counters_read(switch, self._ports(switch), flows, self.now)
                    )

    def _ports(self, switch):
        totals = [[self.port_packets[Port(switch, n)] // 1, 0, 0, 0, self.now] for n in PORTS]
        return PortReading(np.array(PORTS), np.array(totals, float))

    def _flows(self, switch):
        rows = [
            (ticket, counter, packets[counter] // 1, octets[counter] // 1, self.now - installed)
            for flow, (ticket, installed, packets, octets) in self.entries.items()
            if flow.port.switch == switch
            for counter in range(4)
        ]
        ticket, counter, *totals = np.array(rows, float).reshape(-1, 5).T
        return FlowReading(ticket.astype(np.int64), counter.astype(np.int64), *totals)
