"""Flows that are never held against their sender, whatever model is loaded."""

import numpy as np

from sdn_guard.core.arrays import Bools, Ints
from sdn_guard.core.features.formulas import REPLIES_PER_REQUEST
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.identities import RESOLUTION, Counter, Special

# Windows (lab): replies do not arrive in step, so a reading this many old is still current.
CURRENT_WINDOWS = 1.5
# Ratio (lab): a flow that makes fewer requests than this for each that it gets is answering.
REQUESTS_OF_A_REPLY = 0.5
# Unwanted packets/s (lab): a host that pings or retries no faster is no part of any flood.
EVERYDAY_RATE = 15.0
# Share of a flow's packets (lab): with more unwanted, it holds nothing else to flag it for.
MOSTLY = 0.5


def peers_of(window: Window, at: Ints) -> Ints:
    """The row of each of these flows' busiest reverse flow, or NOBODY."""
    table = window.table
    direction = table.direction[window.rows[at]]
    peers: Ints = table.busiest[table.opposite[direction]]
    return peers


def peer_is_unread(window: Window, at: Ints) -> Bools:
    """Whether the reverse flow was last read before these flows' windows began."""
    peers = peers_of(window, at)
    began = window.now - window.seconds[at] * CURRENT_WINDOWS
    is_unread: Bools = (peers != NOBODY) & (window.table.read_at[peers] < began)
    return is_unread


def is_suppressed(window: Window, at: Ints, tracker: Tracker) -> Bools:
    """Whether each of these flows is a reply, or may only seem to be unanswered."""
    admission, errors = tracker.admission, tracker.icmp_errors.errors
    table, rows, peers = window.table, window.rows[at], peers_of(window, at)
    only_asks = window.flows.own[at, Counter.REQUEST] > window.flows.own[at, Counter.PLAIN]
    # The clients of a blocked host get no answers, through no fault of their own.
    suppressed: Bools = _is_reply(window, at) | tracker.drops.is_dropped(peers, window.now)
    suppressed |= tracker.drops.is_partly_stopped(peers, window.now)
    suppressed |= _is_everyday(window, at)
    suppressed |= peer_is_unread(window, at) & ~only_asks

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
    return suppressed


def _is_everyday(window: Window, at: Ints) -> Bools:
    from_source = window.crowds.from_source(window.rows[at])
    is_all_unwanted = window.unwanted.greatest[at] > MOSTLY * window.flows.rate[at]
    is_everyday: Bools = is_all_unwanted & (from_source <= EVERYDAY_RATE)
    return is_everyday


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
    leads |= table.protocol[rows] == Special.ODD_TCP
    is_reply: Bools = ~leads & (back_rate * REPLIES_PER_REQUEST >= rate)
    return is_reply
