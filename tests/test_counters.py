"""Decoding, checked against the framework's own parser."""

import random
import struct
from contextlib import suppress

import numpy as np
import pytest

from benchmarks import replies
from sdn_guard.core.commands import ReadCounters
from sdn_guard.openflow.connection import Connection, NoMeters
from sdn_guard.openflow.counters import MalformedReply, decode_flows, decode_meters, decode_ports
from sdn_guard.openflow.framework import PROTOCOL, ofp, parser
from sdn_guard.openflow.pipeline import COUNTER_BITS, KIND_MASK, Kind, cookie, meter_id

REPLY = ofp.OFPT_MULTIPART_REPLY
TAILS = [tail for p in (1, 6, 17, 256) for size in (4, 16) for tail in replies.entry_tails(p, size)]


def random_entries(draw, count, has_foreign):
    def odd(usual):  # counters that look like our cookies, and cookies that are not ours
        return (
            draw.choice([usual, cookie(Kind.COUNT, 5), draw.getrandbits(63)])
            if has_foreign
            else usual
        )

    return [
        replies.flow_entry(
            odd(cookie(Kind.COUNT, draw.getrandbits(40))),
            odd(draw.getrandbits(40)),
            odd(draw.getrandbits(48)),
            draw.uniform(0, 1e6),
            draw.choice(TAILS),
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_layouts_reads_as_the_framework_reads_it(seed):
    draw = random.Random(seed)
    (message,) = replies.multipart(ofp.OFPMP_FLOW, 1, random_entries(draw, seed * 5, seed % 2))
    parsed = parser.msg_parser(PROTOCOL, 4, REPLY, len(message), 1, message).body
    ours = [entry for entry in parsed if entry.cookie & KIND_MASK == cookie(Kind.COUNT)]
    reading = decode_flows(message[16:])
    assert (reading.handle << COUNTER_BITS | reading.counter).tolist() == [
        e.cookie % 2**40 for e in ours
    ]
    assert reading.packets.tolist() == [float(entry.packet_count) for entry in ours]
    assert reading.octets.tolist() == [float(entry.byte_count) for entry in ours]
    assert reading.age == pytest.approx([e.duration_sec + e.duration_nsec / 1e9 for e in ours])


def test_unavailable_counters_are_missing_and_not_huge():
    flow = replies.flow_entry(cookie(Kind.COUNT, 4), 2**64 - 1, 7, 1, TAILS[0])
    assert np.isnan(decode_flows(flow).packets[0])
    ports = decode_ports(replies.port_entry(9, 2**64 - 1, 5, 2.5) + replies.port_entry(3, 1, 2, 1))
    assert ports.numbers.tolist() == [3, 9]
    np.testing.assert_array_equal(ports.totals[1], [np.nan, 0, 5, 0, 2.5])


@pytest.mark.parametrize("seed", range(10))
def test_damaged_replies_are_refused_or_read_within_bounds(seed):
    draw = random.Random(seed)
    for _ in range(200):
        body = bytearray(b"".join(random_entries(draw, 4, False)))
        for _ in range(draw.randint(1, 30)):
            body[draw.randrange(len(body))] = draw.choice([0, 8, 255, draw.getrandbits(8)])
        body = bytes(body[: draw.choice([len(body), draw.randrange(len(body))])])
        try:
            assert len(decode_flows(body).handle) <= len(body) // 56
        except MalformedReply:
            continue


@pytest.mark.parametrize("seed", range(5))
def test_meters_read_as_the_framework_reads_them_and_damage_is_harmless(seed):
    draw = random.Random(seed)
    numbers = [1, 9999, *draw.sample(range(meter_id(0, 0), meter_id(9, 0)), 50)]
    entries = [
        struct.pack("!IH10xQQ8x", number, 40 + 16 * bands, *draw.choices(range(2**40), k=2))
        + draw.randbytes(16 * bands)
        for number, bands in zip(numbers, draw.choices(range(3), k=len(numbers)), strict=True)
    ]
    (message,) = replies.multipart(ofp.OFPMP_METER, 1, entries)
    parsed = parser.msg_parser(PROTOCOL, 4, REPLY, len(message), 1, message).body
    ours = {meter_id(n, slot): (n, slot == 2) for n in range(1, 9) for slot in (1, 2)}
    assert decode_meters(message[16:]) == {
        ours[e.meter_id]: (e.packet_in_count, e.byte_in_count) for e in parsed if e.meter_id in ours
    }
    for _ in range(200):
        body = bytearray(message[16 : draw.randint(17, len(message))])
        body[draw.randrange(len(body))] = draw.choice([0, 8, 255])
        with suppress(MalformedReply):
            assert len(decode_meters(bytes(body))) <= len(body) // 40


def ask(connection, with_meters=False):
    connection.queue(ReadCounters(1, True, with_meters))
    connection.flush()
    return int.from_bytes(connection.datapath.sent[-1][4:8], "big")


def answer(connection, xid, entries):
    parts = replies.multipart(ofp.OFPMP_FLOW, xid, entries)
    parts += replies.multipart(ofp.OFPMP_PORT_STATS, xid, [replies.port_entry(1, 0, 0, 1)])
    assert connection.owns(REPLY, xid)
    return [connection.receive(REPLY, xid, part) for part in parts]


def test_the_parts_of_a_reply_are_joined():
    connection = Connection(replies.recording_datapath())
    *partial, whole = answer(
        connection, ask(connection), random_entries(random.Random(0), 2000, False)
    )
    assert len(partial) > 2
    assert not any(partial)
    assert len(whole.flows.handle) == 2000


def test_the_late_reply_to_an_abandoned_poll_is_dropped():
    connection = Connection(replies.recording_datapath())
    abandoned, current = ask(connection), ask(connection)
    entries = random_entries(random.Random(0), 3, False)
    assert not any(answer(connection, abandoned, entries))
    assert len(answer(connection, current, entries[:1])[-1].flows.handle) == 1


def test_a_refused_poll_is_reported_and_the_next_one_works(caplog):
    connection = Connection(replies.recording_datapath())
    xid = ask(connection)
    assert connection.receive(ofp.OFPT_ERROR, xid, struct.pack("!8xHH", 1, 2)) is None
    assert "BAD_MULTIPART" in caplog.text
    assert answer(connection, ask(connection), [])[-1].ports.numbers.tolist() == [1]


def test_a_switch_that_refuses_to_read_its_meters_has_none():
    connection = Connection(replies.recording_datapath())
    xid = ask(connection, with_meters=True)
    assert connection.receive(ofp.OFPT_ERROR, xid, struct.pack("!8xHH", 1, 2)) == NoMeters()


def test_a_reply_of_many_parts_reads_as_its_joined_bodies_do():
    connection = Connection(replies.recording_datapath())
    xid, entries = ask(connection), random_entries(random.Random(0), 20_000, has_foreign=False)
    parts = replies.multipart(ofp.OFPMP_FLOW, xid, entries)
    assert len(parts) > 32
    for part in (*parts, *replies.multipart(ofp.OFPMP_PORT_STATS, xid, [])):
        counters = connection.receive(REPLY, xid, part)
    np.testing.assert_equal(vars(counters.flows), vars(decode_flows(b"".join(entries))))
