"""Flows that are never held against their sender, whatever model is loaded."""

import numpy as np

from sdn_guard.core.arrays import Bools, Ints
from sdn_guard.core.detection.evidence import BLATANT_RATE
from sdn_guard.core.features.formulas import (
    MARGIN,
    PACKETS_PER_ACKNOWLEDGEMENT,
    REPLIES_PER_REQUEST,
)
from sdn_guard.core.features.surveys import Share
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.admission import UNCOUNTED_MEMORY_SECONDS
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.identities import ANSWERED_IN, ICMP, ICMPV6, RESOLUTION, UDP, Counter

# Windows (lab): replies do not arrive in step, so a reading this many old is still current.
CURRENT_WINDOWS = 1.5
# Ratio (lab): a flow that makes fewer requests than this for each that it gets is answering.
REQUESTS_OF_A_REPLY = 0.5
# Unwanted packets/s (lab): a host that pings or retries no faster is no part of any flood.
EVERYDAY_RATE = 15.0
# Packets/s (lab): the most that are taken for a broadcast stream, such as HD video.
FASTEST_STREAM = 2000
# Share of a flow's packets (lab): what more than this have in common is true of the flow.
MOSTLY = 0.5


def peer_is_unread(window: Window, at: Ints, peers: Ints) -> Bools:
    """Whether the reverse flow was last read before these flows' windows began."""
    began = window.now - window.seconds[at] * CURRENT_WINDOWS
    is_unread: Bools = (peers != NOBODY) & (window.table.read_at[peers] < began)
    return is_unread


def is_suppressed(window: Window, at: Ints, tracker: Tracker) -> Bools:
    """Whether each of these flows is a reply or a plain stream, or only seems unanswered."""
    admission, errors = tracker.admission, tracker.icmp_errors.errors
    table, rows = window.table, window.rows[at]
    peers = table.peers_of(rows)
    only_asks = window.flows.own[at, Counter.REQUEST] > window.flows.own[at, Counter.PLAIN]
    # The clients of a blocked host get no answers, through no fault of their own.
    suppressed: Bools = _is_reply(window, at) | tracker.drops.is_dropped(peers, window.now)
    suppressed |= tracker.drops.is_partly_stopped(peers, window.now)
    suppressed |= _is_everyday(window, at) | _is_stream_to_everyone(window, at)
    suppressed |= peer_is_unread(window, at, peers) & ~only_asks
    suppressed |= _accepts_what_was_asked(window, at, peers)
    suppressed |= _resets_with_cause(window, at, peers)

    is_resolution = np.isin(table.protocol[rows], RESOLUTION)
    may_miss_answers = (peers == NOBODY) & ~only_asks & ~table.is_untracked[rows]
    for index in np.flatnonzero(is_resolution | may_miss_answers).tolist():
        source, destination, protocol = table.flows.key(int(rows[index])).direction
        if protocol in RESOLUTION:
            # To answer spoofed sources, their victim has to ask where they are.
            suppressed[index] |= source in admission.besieged
        else:
            # What it answers, or its answers, may be lost in an aggregate.
            is_hidden = (destination, protocol) in admission.sent_uncounted
            is_hidden &= not errors[rows[index]]
            suppressed[index] |= is_hidden or (source, protocol) in admission.received_uncounted
    for index in np.flatnonzero(
        np.isin(table.protocol[rows], (ICMP, ICMPV6)) & ~only_asks
    ).tolist():
        suppressed[index] |= _answers_a_group_ping(window, int(at[index]))
    return suppressed


def _accepts_what_was_asked(window: Window, at: Ints, peers: Ints) -> Bools:
    """By the totals so far: an overloaded switch may report SYNs several windows late."""
    totals, flows = window.counters.packets, window.flows
    is_accepting = flows.own[at, Counter.ACCEPT] > MOSTLY * flows.rate[at]
    asked = totals[peers, Counter.REQUEST] * (peers != NOBODY)
    is_asked = totals[window.rows[at], Counter.ACCEPT] < MARGIN * asked
    is_answer: Bools = is_asked & is_accepting
    return is_answer


def _resets_with_cause(window: Window, at: Ints, peers: Ints) -> Bools:
    """Whether it resets connections that it opened, or packets that it does not acknowledge.

    By the totals too: where packets are held up, the resets come after their cause has ended.
    """
    totals, resets = window.counters.packets, window.flows.own[at, Counter.RESET]
    sent, got = totals[window.rows[at]], totals[peers] * (peers != NOBODY)[:, None]
    opened = sent[:, Counter.REQUEST] - sent[:, Counter.CLOSE]
    strays = got[:, Counter.PLAIN] - PACKETS_PER_ACKNOWLEDGEMENT * sent[:, Counter.PLAIN]
    has_cause: Bools = sent[:, Counter.RESET] < MARGIN * np.maximum(opened, strays)
    is_resetting: Bools = resets > MARGIN * (window.flows.rate[at] - resets)
    return has_cause & is_resetting


def _answers_a_group_ping(window: Window, at: int) -> bool:
    """In a smurf attack, the hosts that answer are innocent."""
    table, now = window.table, window.now
    port, (_, destination, _), _ = table.flows.key(int(window.rows[at]))
    asker = window.latest.group_ping_of(destination)
    if not asker or table.flows.key(asker).port == port:
        return False
    is_unread = table.read_at[asker] < now - window.seconds[at]
    asked, answered = window.crowds.unwanted_rate[[asker, window.rows[at]]]
    is_recent = now - table.active_at[asker] < UNCOUNTED_MEMORY_SECONDS
    return bool(is_recent and (is_unread or MARGIN * asked >= answered))


def _is_everyday(window: Window, at: Ints) -> Bools:
    from_source = window.crowds.from_source(window.rows[at])
    is_all_unwanted = window.unwanted.greatest[at] > MOSTLY * window.flows.rate[at]
    is_everyday: Bools = is_all_unwanted & (from_source <= EVERYDAY_RATE)
    # A source's rate is an average, which a flat-out flow's windows are too short to move.
    return is_everyday & (window.flows.rate[at] < BLATANT_RATE)


def _is_stream_to_everyone(window: Window, at: Ints) -> Bools:
    """Whether it goes to every port, but between a few UDP ports, and shows no other sign."""
    unwanted = window.unwanted
    signs = unwanted.unfinished, unwanted.control, unwanted.void, unwanted.refused, unwanted.repeats
    is_stream: Bools = (unwanted.flooded[at] > 0) & ~np.any([each[at] for each in signs], axis=0)
    is_stream &= window.share(Share.PORT, at) < MOSTLY
    is_stream &= ~window.table.is_aggregate[window.rows[at]]
    return is_stream & (window.flows.rate[at] <= FASTEST_STREAM)


def _is_reply(window: Window, at: Ints) -> Bools:
    table, rows, flows = window.table, window.rows[at], window.flows
    rate, back_rate = flows.rate[at], flows.back_rate[at]
    requests, back_requests = (r[at, Counter.REQUEST] for r in (flows.own, flows.back))
    leads = np.where(
        requests + back_requests > 0,
        requests > REQUESTS_OF_A_REPLY * back_requests,
        table.spoke_first[rows] & (rate > back_rate),
    )
    unwanted = window.unwanted  # these three discount replies by themselves
    leads |= sum(each[at] for each in (unwanted.resets, unwanted.refused, unwanted.strays)) > 0
    leads |= np.isin(table.protocol[rows], list(ANSWERED_IN))
    leads |= (table.protocol[rows] == UDP) & (unwanted.repeats[at] > 0)  # a service keeps its port
    leads |= window.held_requests[rows] > 0
    is_reply: Bools = ~leads & (back_rate * REPLIES_PER_REQUEST >= rate)
    return is_reply
