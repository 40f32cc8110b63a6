"""What the kernel datapath does differently: internal ports, and offloaded packets."""

import numpy as np
import pytest

from sdn_guard.core.commands import RateLimit
from sdn_guard.core.flows.port_traffic import PortTraffic
from sdn_guard.core.flows.rates import RateMeter
from sdn_guard.core.flows.readings import FlowReading, PortReading
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import ICMP, TCP, UDP
from tests.simulation import HOMES, A, N, Simulation, V
from tests.traffic import Traffic

OFFLOADED_BYTES = 65_000


def make_internal(simulation, *hosts):
    """Their ports count as the hosts do: what comes in is "tx"."""
    for home in (HOMES[host] for host in hosts):
        port = simulation.switches[home.switch].ports[home.number]
        port.receive, port.transmit = port.transmit, port.receive


@pytest.mark.parametrize("internal", [[A], [V], [A, V]], ids=["attacker", "victim", "both"])
@pytest.mark.parametrize(
    ("protocol", "kind"), [(TCP, "requests"), (TCP, "plain"), (ICMP, "requests"), (UDP, "plain")]
)
def test_a_flood_at_a_silent_victim_is_stopped_on_internal_ports(internal, protocol, kind):
    simulation = Simulation()
    make_internal(simulation, *internal)
    flood = Traffic(HOMES[A], A, V, protocol, **{kind: 2000}, client_port=None, is_raw=True)
    simulation.send(HOMES[V], Traffic(HOMES[V], V, A, protocol, plain=1).frame())  # its last word
    simulation.run(0.75, flood)
    assert simulation.run(1, flood)[0] < 0.02
    assert simulation.blocked() == {(HOMES[A], A)}


def test_a_stream_to_an_internal_port_that_sends_less_is_not_rate_limited():
    simulation = Simulation()
    make_internal(simulation, V)
    traffic = [
        Traffic(HOMES[A], A, V, UDP, plain=1000, size=1200),
        Traffic(HOMES[N], N, V, UDP, plain=100, size=1200),
        Traffic(HOMES[V], V, N, UDP, plain=300, size=1200),
    ]
    assert simulation.run(4, *traffic) == pytest.approx([1, 1, 1])


def test_a_port_that_was_reset_has_delivered_nothing_meanwhile():
    ports, delivered = PortTraffic(), []
    ports.set_edge(1, is_edge=True)
    for octets in (1000, 3000, 50, 550):
        ports.update(PortReading(np.array([1]), np.array([[0, 0, 0, octets, 1.0]])))
        delivered.append(ports.delivered(1).octets)
    assert np.diff(delivered).clip(0).tolist() == [2000, 0, 500]


def rates_of(readings, columns):
    """A reading is one flow's packets, and those into and out of its port. They are 0.1 s apart."""
    table = FlowTable(limit=4)
    meter, row = RateMeter(table), table.add(Traffic(HOMES[A], A, V, UDP).flow, None, now=0)
    for tenths, (counted, *carried) in enumerate(readings, 1):
        totals = np.array([[counted], [counted * 100], [tenths / 10]], float)
        flows = FlowReading(table.handle[[row]], np.array([0]), *totals)
        port = np.array([[*np.take(carried, columns), 0, 0, tenths / 10]])
        rates = meter.measure({1: (flows, PortReading(np.array([1]), port))}).packet_rate
        yield round(rates[0]) if len(rates) else None


@pytest.mark.parametrize("columns", [(0, 1), (1, 0)], ids=["ordinary", "internal"])
def test_stale_readings_are_told_from_silence_whichever_way_a_port_counts(columns):
    sender = [(100, 100, 0), (200, 200, 0), (200, 300, 0), (400, 400, 0), (400, 400, 100)]
    assert list(rates_of(sender, columns))[1:] == [1000, None, 1000, 0]
    receiver = [(0, 0, 100), (0, 0, 200), (1, 1, 300), (1, 1, 400)]
    assert list(rates_of(receiver, columns)) == [0, 0, 10, 0]


def test_a_rate_limit_has_room_for_a_whole_offloaded_packet():
    simulation = Simulation()
    stream, blocks = Traffic(HOMES[A], A, V, UDP, 1, size=OFFLOADED_BYTES), simulation.guard.blocks
    block = blocks.open_rate_limit(RateLimit(stream.flow, 0, 1000), "", 10, simulation.now)
    simulation.obey(blocks.send(block, simulation.now))
    assert simulation.send(HOMES[A], stream.frame())[HOMES[V]] == 1


@pytest.mark.parametrize("acknowledgements", [0.5, 1, 22, 45], ids="{} to a packet".format)
def test_a_transfer_whose_segments_are_counted_45_at_a_time_is_left_alone(acknowledgements):
    simulation = Simulation()
    data = Traffic(HOMES[A], A, V, TCP, plain=2000, size=OFFLOADED_BYTES)
    answers = Traffic(HOMES[V], V, A, TCP, plain=2000 * acknowledgements, is_answer=True)
    assert simulation.run(2, data, answers) == pytest.approx([1, 1])
    assert not simulation.drops
