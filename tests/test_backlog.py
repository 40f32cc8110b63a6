"""Packet-ins are shed only where they would hold up replies, and floods are stopped even so."""

import random
import socket
import time
from collections import Counter as Tally
from collections import deque

import pytest

from benchmarks.fake_switch import message, packet_in
from sdn_guard.core.flows.polling import REPLY_TIMEOUT
from sdn_guard.core.identities import ICMP, TCP, UDP
from sdn_guard.openflow.backlog import LONGEST_BATCH_SECONDS, REPEATS_IN_A_BATCH, Backlog
from sdn_guard.openflow.framework import ofp
from sdn_guard.openflow.message_filter import MessageFilter
from sdn_guard.openflow.packet_in import decode_packet_in
from sdn_guard.openflow.pipeline import Reason
from tests.frames import frame
from tests.hosts import Server
from tests.simulation import HOMES, A, Simulation, V
from tests.traffic import Traffic

REPLY = message(ofp.OFPT_MULTIPART_REPLY, 7, bytes(8))


def from_source(number, port=1, reason=Reason.UNCOUNTED):
    return packet_in(port, frame(f"10.1.{number // 256}.{number % 256}", V, UDP), reason)


def handled(batch, seconds_each):
    messages, backlog, taken, rushed = deque(batch), Backlog(), [], set()
    while messages:
        rushed |= backlog.shed(messages)
        taken.append(messages.popleft())
        backlog.note_turn(seconds_each, messages)
    return taken, rushed


def test_a_controller_that_keeps_up_sheds_only_the_repeats_of_a_new_flow():
    crowd, samples = [*map(from_source, range(1, 101))], [from_source(0, 1, Reason.SAMPLE)] * 100
    repeats = [from_source(0)] * 100
    taken, rushed = handled([*repeats, *crowd, *samples, REPLY], seconds_each=1e-4)
    assert taken == [*repeats[:REPEATS_IN_A_BATCH], *crowd, *samples, REPLY]
    assert not rushed


def test_a_slow_one_soon_takes_the_reply_and_still_hears_the_quiet_port():
    quiet = from_source(0, port=2)
    taken, rushed = handled([*map(from_source, range(400)), quiet, REPLY], seconds_each=0.01)
    assert taken.index(REPLY) <= LONGEST_BATCH_SECONDS / 0.01 + 1
    assert quiet in taken
    assert len(taken) < 20
    assert rushed == {1}


@pytest.mark.parametrize("seed", range(20))
def test_nothing_is_invented_and_signals_and_replies_all_keep_their_order(seed):
    draw, reasons = random.Random(seed), (Reason.UNCOUNTED, Reason.SAMPLE, Reason.SIGNAL)
    replies = [message(ofp.OFPT_MULTIPART_REPLY, xid, bytes(8)) for xid in range(5)]
    batch = [
        from_source(draw.randrange(4), draw.randint(1, 3), draw.choice(reasons))
        for _ in range(draw.randrange(400))
    ] + [message(ofp.OFPT_PACKET_IN, 0, draw.randbytes(size)) for size in range(0, 60, 7)]
    for each in replies:
        batch.insert(draw.randint(0, len(batch)), each)
    taken, _ = handled(batch, draw.choice((0, 0.001, 0.1)))
    assert not Tally(taken) - Tally(batch)
    for lost in Tally(batch) - Tally(taken):
        assert decode_packet_in(lost).reasons in reasons[:2]
    kept = {*replies, *(from_source(n, p, Reason.SIGNAL) for n in range(4) for p in (1, 2, 3))}
    assert [m for m in taken if m in kept] == [m for m in batch if m in kept]


def test_a_controller_too_slow_to_see_a_rush_of_sources_still_aggregates_them():
    simulation = Simulation()

    def clock():  # each message takes 30 ms: new flows then seem to come at the ordinary pace
        simulation.now += 0.01
        return simulation.now

    simulation.dispatcher._clock = clock
    syns = (Traffic(HOMES[A], f"10.1.0.{n}", V, TCP, requests=1).frame() for n in range(1, 100))
    simulation.burst(HOMES[A], syns)
    flows = [flow for flow in simulation.counted() if flow.direction.protocol == TCP]
    assert any(flow.is_aggregate for flow in flows)
    assert len(flows) < 20


def test_evidence_does_not_fade_while_a_reply_waits():
    simulation, flood = Simulation(), Traffic(HOMES[A], A, V, ICMP, requests=1000)
    stall = 0.0
    simulation.dispatcher._clock = lambda: simulation.now + stall
    tick = simulation.dispatcher.tick
    simulation.dispatcher.tick = lambda now: tick(now + stall)
    for _ in range(20):  # the controller's clock gains half a second on the switch's at every tick
        simulation.run(0.025, flood)
        stall += 0.5
    assert simulation.drops


def test_a_flood_is_stopped_though_each_reply_comes_after_the_next_request():
    simulation, flood = Simulation(), Traffic(HOMES[A], A, V, TCP, requests=2000)
    take, late = simulation.dispatcher.take, deque()

    def take_replies_late(datapath, messages):
        for data in [each for each in messages if each[1] == ofp.OFPT_MULTIPART_REPLY]:
            messages.remove(data)
            late.append((simulation.now + REPLY_TIMEOUT + 0.2, datapath, data))
        while late and late[0][0] <= simulation.now:
            _, asked, data = late.popleft()
            take(asked, deque([data]))
        take(datapath, messages)

    simulation.dispatcher.take = take_replies_late
    simulation.run(14, flood)
    assert simulation.drops


def test_a_controller_that_has_fallen_behind_reads_its_whole_backlog_at_once():
    ours, theirs = socket.socketpair()
    batches = []

    def take_slowly(messages):
        batches.append(len(messages))
        messages.clear()
        time.sleep(0.15)

    with ours, theirs:
        theirs.sendall(message(ofp.OFPT_PACKET_IN, 0, bytes(992)) * 180)
        theirs.shutdown(socket.SHUT_WR)
        assert MessageFilter(ours, take_slowly, lambda: None).recv(0) == b""
    assert len(batches) == 2
    assert sum(batches) == 180


def test_a_refused_flood_is_stopped_though_its_readings_are_ten_seconds_apart():
    simulation = Simulation(
        **dict.fromkeys(("fast_poll_seconds", "busy_poll_seconds", "idle_poll_seconds"), 10)
    )
    simulation.hosts.append(Server(HOMES[V], V))
    simulation.run(42, Traffic(HOMES[A], A, V, UDP, plain=1000, size=200))
    assert simulation.drops
