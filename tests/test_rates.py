import random

import numpy as np
import pytest

from sdn_guard.core.flows.rates import RateMeter
from sdn_guard.core.flows.readings import FlowReading, PortReading
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import UDP, Direction, Flow, Port

FLOW = Flow(Port(1, 1), Direction(b"\n\0\0\1", b"\n\0\0\2", UDP))
NAN = float("nan")


class OneFlow:
    def __init__(self):
        self.table = FlowTable(limit=4)
        self.meter = RateMeter(self.table)
        self.row = self.table.add(FLOW, None, now=0)
        self.handle = self.table.handle[self.row]

    def rate(self, packets, age, port=NAN, clock=NAN):
        """The rate that a reading gives, or None."""
        totals = np.array([[packets], [packets * 100], [age]], float)
        flows = FlowReading(np.array([self.handle]), np.array([0]), *totals)
        ports = PortReading(np.array([1]), np.array([[port, 0, 0, 0, clock]], float))
        return next(iter(self.meter.measure({1: (flows, ports)}).packet_rate), None)


@pytest.fixture
def flow():
    flow = OneFlow()
    assert flow.rate(1000, 1.0, port=1000, clock=1.0) == 1000
    return flow


def test_lost_and_late_replies_only_lengthen_the_window(flow):
    assert flow.rate(4500, 4.5, port=4500, clock=4.5) == 1000


def test_a_stale_reading_is_not_a_rate_of_zero(flow):
    assert flow.rate(1000, 1.2, port=1200, clock=1.2) is None
    assert flow.rate(1400, 1.4, port=1400, clock=1.4) == pytest.approx(1000)


def test_silence_on_the_port_too_is_a_rate_of_zero(flow):
    assert flow.rate(1000, 1.2, port=1000, clock=1.2) == 0


def test_catching_up_after_a_half_stale_reading_is_no_spike(flow):
    flow.rate(1050, 1.5, port=1500, clock=1.5)
    assert flow.rate(1600, 1.6, port=1600, clock=1.6) == pytest.approx(1000, rel=0.05)


@pytest.mark.parametrize(("packets", "age"), [(20, 2.0), (20, 0.02), (2000, 0.1)])
def test_a_reset_or_reinstalled_rule_costs_one_window_and_no_more(flow, packets, age):
    assert flow.rate(packets, age) is None
    assert flow.rate(packets + 500, age + 0.5) == pytest.approx(1000)


def test_an_unavailable_counter_gives_no_rate(flow):
    assert flow.rate(NAN, 2.0) is None
    assert flow.rate(3000, 3.0) == 1000


def test_a_port_that_was_reset_does_not_spoil_its_flows(flow):
    assert flow.rate(2000, 2.0, port=3, clock=0.1) == 1000


def test_a_reply_about_the_last_flow_in_a_row_is_ignored(flow):
    flow.table.remove(flow.row)
    assert flow.table.add(FLOW, None, now=2) == flow.row
    assert flow.rate(9000, 2.0) is None


@pytest.mark.parametrize("seed", range(20))
def test_no_sequence_of_mishaps_inflates_a_steady_rate(seed):
    draw, flow = random.Random(seed), OneFlow()
    clock, installed, zeroed, refreshed, rates = 1.0, 0.0, 0.0, 1.0, []
    flow.rate(5000, 1.0, port=5000, clock=1.0)
    for _ in range(300):
        clock += draw.choice([0.05, 0.05, 0.2, 1.0])
        if draw.random() < 0.6 or clock - refreshed > 0.5:
            refreshed = clock
        if draw.random() < 0.05:
            installed = clock - 0.03
            zeroed = refreshed if draw.random() < 0.5 else zeroed
        packets = NAN if draw.random() < 0.05 else round(5000 * (refreshed - zeroed))
        if draw.random() > 0.1:
            rates.append(flow.rate(packets, clock - installed, round(5000 * clock), clock))
    rates = [rate for rate in rates if rate is not None]
    assert np.median(rates) == pytest.approx(5000, rel=0.02)
    assert max(rates) < 5000 * 1.05
