"""Fold one poll's rates into what is remembered of each flow, and make its Window."""

from collections.abc import Sequence

import numpy as np

from sdn_guard.core.features import formulas
from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.flows.rates import Measured
from sdn_guard.core.flows.readings import Bools, Floats, Ints
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import ICMP, ICMPV6, TCP, Counter

ERROR_HALF_LIFE = 4.0
REFUSING_SECONDS = 2.5  # Linux sends a burst of ICMP errors, then one a second
ACCEPTED_HALF_LIFE = 30.0
LINGER_HALF_LIFE = 0.1
CROWD_SMOOTHING_SECONDS = 0.25


def make_window(table: FlowTable, measured: Measured, packet_ins: list[int], now: float) -> Window:
    rows, seconds = measured.rows, measured.seconds
    rates, rate, byte_rate = (
        column.astype(np.float32)
        for column in (measured.rates, measured.packet_rate, measured.byte_rate)
    )
    protocol, direction = table.protocol[rows], table.direction[rows]
    dropped = table.is_dropped(rows, now)

    table.packet_rate[rows] = rate
    table.read_at[rows] = now
    table.active_at[rows[rate > 0]] = now
    is_busiest = rate > table.packet_rate[table.busiest[direction]]
    table.busiest[direction[is_busiest]] = rows[is_busiest]
    _remember_refusals(table, rows, rate, seconds, dropped, now)

    payload = byte_rate / np.maximum(rate, np.float32(1e-9)) - table.header_bytes[rows]
    table.pair_rate.set(rows, formulas.fragments_begun(protocol, rate, payload))
    table.offered_bytes.set(rows, np.nan_to_num(byte_rate) * ~dropped)
    _remember_directions(table, rows, (*rates.T, byte_rate), seconds, dropped)
    back = _coming_back(table, rows, rate)
    back_rates, back_byte_rate = back[:, :-1], back[:, -1]
    back_rate = back_rates.sum(axis=1)
    flows = formulas.Exchange(protocol, rates, back_rates, rate, back_rate, payload)

    is_established = table.is_established[rows]
    unfinished = _unfinished(table, rows, flows, has_history=is_established & ~dropped)
    resets = formulas.resets(flows)
    if len(resetting := np.flatnonzero(resets)):
        resets[resetting] *= _owns_its_resets(table, rows[resetting])
    unconfirmed_rate = _discount_bursts(table, rows, flows, unfinished, resets)

    answers = back_rate * ~table.is_disowned[rows]
    refused = formulas.refused(rate, answers, table.accepted_rate[rows], table.errors[rows])
    is_unanswered = back_rate * formulas.REPLIES_PER_REQUEST < rate
    flooded = rate * (table.receiver_is_flooded[table.receiver[rows]] & is_unanswered)
    unwanted = np.maximum(np.maximum(unfinished, resets), np.maximum(refused, flooded))
    talks = (back_rate > 0) & (2 * np.maximum(table.last_unfinished[rows], unwanted) < rate)
    table.is_established[rows] = is_established | talks
    _remember_crowds(table, rows, unwanted, seconds)

    active = slice(None) if rate.all() else np.flatnonzero(rate)
    return Window(
        table=table,
        now=now,
        switches=measured.switches,
        packet_ins=packet_ins,
        port_totals=measured.port_totals,
        port_gains=measured.port_gain,
        rows=rows[active],
        switch_place=measured.switch_place[active],
        port_slot=measured.port_slot[active],
        seconds=seconds[active],
        rates=rates[active],
        packet_rate=rate[active],
        byte_rate=byte_rate[active],
        payload=payload[active],
        back_rates=back_rates[active],
        back_packet_rate=back_rate[active],
        back_byte_rate=back_byte_rate[active],
        unfinished_rate=unfinished[active],
        reset_rate=resets[active],
        refused_rate=refused[active],
        flooded_rate=flooded[active],
        unwanted_rate=unwanted[active],
        unconfirmed_rate=unconfirmed_rate[active],
        is_recounted=measured.is_recounted[active],
    )


def _remember_directions(
    table: FlowTable, rows: Ints, rates: Sequence[Floats], seconds: Floats, dropped: Bools
) -> None:
    # Each end is read at its own moment, so traffic explains its answers for a little longer.
    lingering = table.direction_rates.parts(rows) * np.exp2(-seconds / LINGER_HALF_LIFE, dtype="f4")
    lingering[Counter.RESET] = 0
    lingering[lingering < 1] = 0
    passing = zip(rates, lingering, strict=True)
    table.direction_rates.set(rows, *(np.fmax(*both) * ~dropped for both in passing))


def _coming_back(table: FlowTable, rows: Ints, rate: Floats) -> Floats:
    """The reverse traffic's rates by Counter, and then its bytes."""
    back = table.direction_rates.of(table.opposite[table.direction[rows]])
    if len(pools := np.flatnonzero(table.is_aggregate[rows])):
        # A pool's answers are spread over flows of their own, so its samples must speak for it.
        answered = rate[pools] * table.answered_share[rows[pools]]
        for counter in (Counter.PLAIN, Counter.ACCEPT):
            back[pools, counter] = np.maximum(back[pools, counter], answered / 2)
    return back


def _unfinished(
    table: FlowTable, rows: Ints, flows: formulas.Exchange, has_history: Bools
) -> Floats:
    whole, is_aggregate = table.pair_rate.around(rows), table.is_aggregate[rows]
    sign = formulas.unfinished(flows, whole, has_history, is_aggregate, table.is_untracked[rows])
    # Where the requests pass through this network too, their forger is the one to stop.
    if len(at := np.flatnonzero(table.is_misdirected[rows])):
        at = at[table.opposite[table.direction[rows[at]]] == NOBODY]
        sign[at] = formulas.reflected(flows.rate[at], flows.payload[at])
    return sign


def _discount_bursts(
    table: FlowTable, rows: Ints, flows: formulas.Exchange, unfinished: Floats, resets: Floats
) -> Floats:
    """Honest clients repeat SYNs to a stalled server, and abandon connections, in bursts.

    Where that may be the case, a sign is cut to what the last window showed too. Gives the most
    that was cut from either.
    """
    is_unanswered = formulas.MARGIN * flows.back_rate < unfinished
    may_be_burst = (flows.protocol == TCP) & (table.is_established[rows] | is_unanswered)
    most = np.zeros(len(rows), np.float32)
    for sign, last in ((unfinished, table.last_unfinished), (resets, table.last_resets)):
        change = sign - last[rows]
        at = np.flatnonzero(change)
        last[rows[at]] = sign[at]
        unconfirmed = np.maximum(change[at], 0) * may_be_burst[at]
        sign[at] -= unconfirmed
        most[at] = np.maximum(most[at], unconfirmed)
    return most


def _remember_crowds(table: FlowTable, rows: Ints, unwanted: Floats, seconds: Floats) -> None:
    # Smoothed, since one packet in a short window looks like twenty a second.
    earlier = table.unwanted_rate[rows]
    change = np.minimum(unwanted, formulas.MOST_FROM_ONE_OF_A_CROWD) - earlier
    rate = (earlier + change * np.minimum(seconds / CROWD_SMOOTHING_SECONDS, 1)).astype(np.float32)
    rate[rate < 0.1] = 0
    if not len(changed := np.flatnonzero(rate != earlier)):
        return
    rows, rate = rows[changed], rate[changed]
    table.unwanted_rate[rows] = rate
    table.crowd_of_target.set(rows, rate, rate * rate)
    is_ping = (table.protocol[rows] == ICMP) | (table.protocol[rows] == ICMPV6)
    is_answered = table.opposite[table.direction[rows]] != NOBODY
    rate = np.where(is_ping & is_answered, rate * formulas.WEIGHT_OF_AN_ANSWERED_PING, rate)
    table.crowd_of_source.set(rows, rate, rate * rate)


def _owns_its_resets(table: FlowTable, rows: Ints) -> Bools:
    """A forger provokes resets to and from the host that it imitates, which is not to blame.

    Where an address enters at several ports, they count only against a flow whose answers are
    addressed to some other machine.
    """
    direction = table.direction[rows]
    opposite = table.opposite[direction]
    holders = table.directions.holders
    is_astray = table.sender_mac[rows] != table.receiver_mac[table.busiest[opposite]]
    owns: Bools = (holders[opposite] <= 1) & ((holders[direction] == 1) | is_astray)
    return owns


def _remember_refusals(
    table: FlowTable, rows: Ints, rate: Floats, seconds: Floats, dropped: Bools, now: float
) -> None:
    # A receiver can neither refuse nor accept what we drop, so its last word stands.
    unheard = dropped & (rate > 0)
    seconds = seconds * ~unheard
    at = np.flatnonzero(table.errors[rows])  # a page that is never written takes no memory
    table.errors[rows[at]] *= np.exp2(-seconds[at] / ERROR_HALF_LIFE)
    refused_at = table.refused_at[rows]
    refusing = (refused_at > 0) & (now - refused_at < REFUSING_SECONDS)
    table.refused_at[rows[refusing & unheard]] = now
    table.accepted_rate[rows] = np.maximum(
        table.accepted_rate[rows] * np.exp2(-seconds / ACCEPTED_HALF_LIFE),
        rate * ~(refusing | dropped),
    )


def presume_refused(table: FlowTable, row: int, now: float) -> None:
    """For a flow found under a block: the errors that convicted it cannot come again."""
    if row and table.protocol[row] != TCP:
        table.errors[row], table.refused_at[row] = 2 * formulas.ERRORS_OF_A_REFUSAL, now
