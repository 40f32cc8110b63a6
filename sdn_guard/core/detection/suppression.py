"""Flows that are never held against their sender, whatever model is loaded."""

import numpy as np

from sdn_guard.core.features.formulas import REPLIES_PER_REQUEST
from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.admission import Admission
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.flows.readings import Bools, Ints
from sdn_guard.core.identities import RESOLUTION, Counter, Special


def peers_of(window: Window, at: Ints) -> Ints:
    """The row of each of these flows' busiest reverse flow, or NOBODY."""
    table = window.table
    peers: Ints = table.busiest[table.opposite[table.direction[window.rows[at]]]]
    return peers


def peer_is_unread(window: Window, at: Ints) -> Bools:
    """Whether the reverse flow was last read before these flows' windows began."""
    peers = peers_of(window, at)
    began = window.now - window.seconds[at] * 1.5  # replies do not arrive in step
    is_unread: Bools = (peers != NOBODY) & (window.table.read_at[peers] < began)
    return is_unread


def is_suppressed(window: Window, at: Ints, admission: Admission) -> Bools:
    table, rows, peers = window.table, window.rows[at], peers_of(window, at)
    only_asks = window.rates[at, Counter.REQUEST] > window.rates[at, Counter.PLAIN]
    # The clients of a blocked host get no answers, through no fault of their own.
    excused: Bools = _is_reply(window, at) | table.is_dropped(peers, window.now)
    excused |= peer_is_unread(window, at) & ~only_asks

    is_resolution = np.isin(table.protocol[rows], RESOLUTION)
    may_miss_answers = (peers == NOBODY) & ~only_asks & ~table.is_untracked[rows]
    for index in np.flatnonzero(is_resolution | may_miss_answers).tolist():
        source, destination, protocol = table.flows.key(int(rows[index])).direction
        if protocol in RESOLUTION:
            # To answer forged sources, their victim has to ask where they are.
            excused[index] |= source in admission.besieged
        else:
            # What it answers, or its answers, may be lost in a pool.
            is_hidden = (destination, protocol) in admission.sent_pooled and not table.errors[
                rows[index]
            ]
            excused[index] |= is_hidden or (source, protocol) in admission.received_pooled
    return excused


def _is_reply(window: Window, at: Ints) -> Bools:
    table, rows = window.table, window.rows[at]
    rate, back_rate = window.packet_rate[at], window.back_packet_rate[at]
    requests, back_requests = (r[at, Counter.REQUEST] for r in (window.rates, window.back_rates))
    leads = np.where(
        requests + back_requests > 0,
        requests > 0.5 * back_requests,
        table.spoke_first[rows] & (rate > back_rate),
    )
    leads |= window.reset_rate[at] + window.refused_rate[at] > 0  # both discount replies
    leads |= table.protocol[rows] == Special.ODD_TCP
    is_reply: Bools = ~leads & (back_rate * REPLIES_PER_REQUEST >= rate)
    return is_reply
