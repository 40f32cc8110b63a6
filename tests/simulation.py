"""A Guard joined to imaginary switches that count traffic and obey its commands."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from ipaddress import ip_address

import dpkt
import numpy as np

from sdn_guard.core.commands import (
    CountFlow,
    Drop,
    ForgetFlow,
    ReadCounters,
    SampleFlow,
    SendFrame,
    Undrop,
)
from sdn_guard.core.flows.polling import TICK_SECONDS
from sdn_guard.core.flows.readings import FlowReading, PortReading
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.guard import Guard
from sdn_guard.core.identities import Direction, Flow, Port, address_text
from sdn_guard.detectors import load_model
from sdn_guard.detectors.tree_model import Leaf, Split, TreeModel
from sdn_guard.settings import SHIPPED_MODEL, Settings
from tests.frames import arp, frame, mac_of

SOURCE_PORTS = itertools.cycle(range(1024, 60000))
PORTS = range(1, 9)
A, V, N = "10.0.0.1", "10.0.0.2", "10.0.0.3"
HOMES = {A: Port(1, 1), V: Port(2, 1), N: Port(1, 3)}


def rate_model(threshold):
    """A careless model, which calls everything fast an attack."""
    split = Split(feature=0, threshold=float(threshold), missing_left=True, left=1, right=2)
    leaves = [Leaf(probabilities=shares, rows=1) for shares in ([1.0, 0.0], [0.0, 1.0])]
    return TreeModel(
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
    closes: float = 0
    size: int = 60
    service: int = 80
    macs: dict = field(default_factory=dict)

    def frame(self):
        segment = None
        if self.protocol == 6:
            flags = 0x02 if self.requests > self.plain else 0x10
            segment = dpkt.tcp.TCP(sport=next(SOURCE_PORTS), dport=self.service, flags=flags)
        elif self.protocol == 17 and self.service != 80:
            segment = dpkt.udp.UDP(sport=5000, dport=self.service)
        return frame(self.source, self.destination, self.protocol, segment, **self.macs).ljust(
            self.size, b"\0"
        )

    @property
    def rates(self):
        return np.array([self.plain, self.requests, self.accepts, self.resets, self.closes], float)

    @property
    def flow(self):
        ends = (ip_address(each).packed for each in (self.source, self.destination))
        return Flow(self.port, Direction(*ends, self.protocol))


class Simulation:
    def __init__(self, model=None, switches=(1, 2), per_port=1000, record=None, **settings):
        self.table = FlowTable(limit=5000)
        self.settings = Settings(flows_per_port=per_port, **settings)
        self.guard = Guard(self.settings, model or load_model(SHIPPED_MODEL), record, self.table)
        self.now = 100.0
        self.entries = {}  # flow: [handle, installed at, packets, bytes]
        self.port_packets = defaultdict(float)
        self.drops = []  # (time, command)
        self.answering = dict(HOMES)
        self.capacity = float("inf")  # flows per switch
        self.mute_switches, self.sampled = set(), set()
        self.reports_per_tick = 1
        self.offered = defaultdict(lambda: np.zeros(2))  # to each port's two report meters
        for switch in switches:
            self.obey(self.guard.switch_connected(switch, PORTS, self.now))
        self.run(1)
        for address, port in HOMES.items():
            self.packet_in(port, arp(address))

    def rules(self):
        return {drop.rule for time, drop in self.drops if self.now < time + drop.seconds}

    def blocked(self):
        return {(rule.port, address_text(rule.source)) for rule in self.rules()}

    def packet_in(self, port, data, is_uncounted=True):
        self.obey(self.guard.packet_in(port, data, is_uncounted, self.now))

    def run(self, seconds, *traffic):
        for _ in range(round(seconds / TICK_SECONDS)):
            for each in traffic:
                counted = [
                    flow for flow in (each.flow, *each.flow.aggregates()) if flow in self.entries
                ]
                packets = each.rates * TICK_SECONDS
                if counted[:1] != [each.flow] or each.flow in self.sampled:
                    for _ in range(self.reports_per_tick):
                        self.packet_in(each.port, data := each.frame(), is_uncounted=not counted)
                    self.offered[each.port, not counted] += packets.sum() * np.array([1, len(data)])
                self.port_packets[each.port] += packets.sum()
                if entry := counted and self.entries.get(counted[0]):
                    entry[2] += packets
                    entry[3] += packets * each.size
            self.now += TICK_SECONDS
            self.obey(self.guard.tick(self.now))

    def obey(self, commands):
        for command in commands:
            match command:
                case CountFlow(flow, handle) if self._is_full(flow):
                    self.obey(self.guard.no_room_to_count(flow.port.switch, handle, self.now))
                case CountFlow(flow, handle):
                    self.entries[flow] = [handle, self.now, np.zeros(5), np.zeros(5)]
                case ForgetFlow(_, handle):
                    self.entries = {f: e for f, e in self.entries.items() if e[0] != handle}
                case SampleFlow(flow, _, is_on):
                    (self.sampled.add if is_on else self.sampled.discard)(flow)
                case Undrop(_, serial):
                    self.drops = [drop for drop in self.drops if drop[1].serial != serial]
                case SendFrame(switch, numbers, data):
                    for address, port in self.answering.items():
                        if (
                            port.switch == switch
                            and port.number in numbers
                            and data[:6] == mac_of(address)
                        ):
                            self.packet_in(port, arp(address, to=data[6:12]))
                case Drop():
                    self.drops.append((self.now, command))
                    self.guard.block_answered(command.serial, None)
                case ReadCounters(switch, with_flows) if switch not in self.mute_switches:
                    flows = self._flows(switch) if with_flows else None
                    meters = self._meters(switch) if command.with_meters else None
                    ports = self._ports(switch)
                    self.obey(self.guard.counters_read(switch, ports, flows, self.now, meters))

    def _is_full(self, flow):
        held = sum(each.port.switch == flow.port.switch for each in self.entries.keys() - {flow})
        return held >= self.capacity

    def _ports(self, switch):
        totals = [[self.port_packets[Port(switch, n)] // 1, 0, 0, 0, self.now] for n in PORTS]
        return PortReading(np.array(PORTS), np.array(totals, float))

    def _meters(self, switch):
        keys = itertools.product(PORTS, (True, False))
        return {(n, kind): tuple(self.offered[Port(switch, n), kind]) for n, kind in keys}

    def _flows(self, switch):
        rows = [
            (handle, counter, packets[counter] // 1, octets[counter] // 1, self.now - installed)
            for flow, (handle, installed, packets, octets) in self.entries.items()
            if flow.port.switch == switch
            for counter in range(5)
        ]
        handle, counter, *totals = np.array(rows, float).reshape(-1, 5).T
        return FlowReading(handle.astype(np.int64), counter.astype(np.int64), *totals)
