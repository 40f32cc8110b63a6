"""Set each flow beside its reverse traffic, and measure how much of it is no conversation."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from sdn_guard.core.arrays import Bools, Floats, Ints
from sdn_guard.core.features import formulas
from sdn_guard.core.features.formulas import Exchange
from sdn_guard.core.features.icmp_errors import IcmpErrors
from sdn_guard.core.features.latest_packets import LatestPackets
from sdn_guard.core.features.surveys import Share, Surveys
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.flows.rates import Measured
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import MALFORMED, RESOLUTION, TCP, Counter, Special

# Seconds (lab): each end is read at its own moment, so traffic explains its answers a bit longer.
LINGER_HALF_LIFE = 0.1
# Share of a flow's packets (lab): with fewer unwanted, an answered flow is a conversation.
UNWANTED_IN_A_CONVERSATION = 0.5
# Share (protocol): of an aggregate's answers, those taken to be SYN-ACKs, and those to be data.
SHARE_OF_EACH_ANSWER = 0.5
# Seconds (lab): how fast the highest rate at which a flow was served is forgotten.
SERVED_HALF_LIFE = 60.0
_OF_RESETS = formulas.disowned, formulas.resets, formulas.strays
_NOT_SURVEYED = (TCP, MALFORMED, Special.ODD_TCP, Special.FRAGMENT, *RESOLUTION)
_TINY = np.finfo(np.float32).eps


class Unwanted(NamedTuple):
    """Packets per second, one element per flow. features/columns.py says what each means."""

    unfinished: Floats
    control: Floats
    void: Floats
    resets: Floats
    refused: Floats
    flooded: Floats
    greatest: Floats  # of those six
    strays: Floats  # the part that `resets` would have, were the flow's connections not there
    repeats: Floats
    unconfirmed: Floats  # what was left out of `greatest`, until a second window shows it too
    surveyed: Floats  # those of which a survey could tell something


class Conversations:
    """Keeps each direction's latest rates, and whether each flow has ever held a conversation."""

    def __init__(
        self,
        table: FlowTable,
        errors: IcmpErrors,
        latest: LatestPackets,
        surveys: Surveys,
        answered_share: Floats,
    ) -> None:
        self._table, self._errors, self._latest = table, errors, latest
        self._surveys, self._answered_share = surveys, answered_share
        self.is_established = table.flows.column(np.bool_)
        self.served_rate = table.flows.column(np.float32)  # its highest while in a conversation
        self._last_resets = table.flows.column(np.float32)
        self._last_unfinished = table.flows.column(np.float32)
        self._direction_rates = table.totals(table.direction, len(Counter) + 1)  # and bytes
        self._fragments_begun = table.totals(table.pair)

    def establish(self, rows: Ints | int) -> None:
        """These flows are known by other means to hold conversations."""
        self.is_established[rows] = True

    def exchange(self, measured: Measured, dropped: Bools) -> Exchange:
        """Note these flows' new rates, and pair them with those of their reverse traffic."""
        table, rows = self._table, measured.rows
        rates, rate, byte_rate = (
            column.astype(np.float32)
            for column in (measured.rates, measured.packet_rate, measured.byte_rate)
        )
        protocol = table.protocol[rows]
        payload = byte_rate / np.maximum(rate, _TINY) - table.header_bytes[rows]
        self._fragments_begun.set(rows, formulas.fragments_begun(protocol, rate, payload))

        fading = np.exp2(-measured.seconds / LINGER_HALF_LIFE, dtype="f4")
        lingering = self._direction_rates.parts(rows) * fading
        lingering[Counter.RESET] = 0
        lingering[lingering < 1] = 0
        passing = zip((*rates.T, byte_rate), lingering, strict=True)
        self._direction_rates.set(rows, *(np.fmax(*both) * ~dropped for both in passing))

        back = self._coming_back(rows, rate)
        return Exchange(
            protocol=protocol,
            own=rates,
            rate=rate,
            byte_rate=byte_rate,
            payload=payload,
            back=back[:, :-1],
            back_rate=back[:, :-1].sum(axis=1),
            back_byte_rate=back[:, -1],
        )

    def assess(self, rows: Ints, flows: Exchange, seconds: Floats, dropped: Bools) -> Unwanted:
        """Measure these flows' unwanted packets, and note which flows hold a conversation."""
        table, errors, rate, back_rate = self._table, self._errors, flows.rate, flows.back_rate
        is_established, is_untracked = self.is_established[rows], table.is_untracked[rows]
        unfinished = self._unfinished(rows, flows, is_established & ~dropped, is_untracked)
        disowned, resets, strays = self._resets(rows, flows)
        np.maximum(unfinished, disowned, out=unfinished)
        failed_syns = np.minimum(unfinished, flows.own[:, Counter.REQUEST]) * (
            flows.protocol == TCP
        )
        surveyed = np.where(np.isin(flows.protocol, _NOT_SURVEYED, kind="table"), failed_syns, rate)
        unconfirmed = self._discount_bursts(rows, flows, unfinished, resets)
        void_share = self._surveys.share(Share.VOID, rows)
        control = formulas.control(flows, void_share, table.is_aggregate[rows] & ~is_untracked)
        void = formulas.void(flows, void_share, failed_syns, self._fragments_begun.around(rows))

        answers = back_rate * ~errors.is_disowned[rows]
        refused = formulas.refused(rate, answers, errors.accepted_rate[rows], errors.errors[rows])
        is_unanswered = back_rate * formulas.REPLIES_PER_REQUEST < rate
        flooded = rate * (table.receiver_is_flooded[table.receiver[rows]] & is_unanswered)
        kinds = unfinished, control, void, resets, refused, flooded
        greatest = reduce(np.maximum, kinds)
        worst = np.maximum(self._last_unfinished[rows], greatest)
        talks = (back_rate > 0) & (worst < UNWANTED_IN_A_CONVERSATION * rate)
        self.is_established[rows] = is_established | talks
        unheard = np.flatnonzero((back_rate == 0) & (flows.own[:, Counter.CLOSE] > 0))
        talks[unheard] = formulas.completes_connections(flows.own[unheard])
        earlier = self.served_rate[rows] * np.exp2(-seconds / SERVED_HALF_LIFE, dtype="f4")
        self.served_rate[rows] = np.maximum(earlier, rate * talks)
        repeats = formulas.repeats(flows, self._surveys.share(Share.REPEAT, rows))
        return Unwanted(*kinds, greatest, strays, repeats, unconfirmed, surveyed)

    def _resets(self, rows: Ints, flows: Exchange) -> Floats:
        """The rates that `disowned`, `resets` and `strays` give, as three rows."""
        rates = np.zeros((len(_OF_RESETS), len(rows)), np.float32)
        if len(at := np.flatnonzero(flows.own[:, Counter.RESET] + flows.back[:, Counter.RESET])):
            theirs = Exchange._make(column[at] for column in flows)
            found = np.array([formula(theirs) for formula in _OF_RESETS])
            found[-1] *= self._table.spoke_first[rows[at]]
            rates[:, at] = found * self._is_to_blame_for_resets(rows[at])
        return rates

    def _coming_back(self, rows: Ints, rate: Floats) -> Floats:
        """The reverse traffic's rates by Counter, and then its bytes."""
        table = self._table
        back = self._direction_rates.of(table.opposite[table.direction[rows]])
        if len(at := np.flatnonzero(table.is_aggregate[rows])):
            # An aggregate's answers are spread over flows of their own, so its samples speak.
            answered = rate[at] * self._answered_share[rows[at]]
            for counter in (Counter.PLAIN, Counter.ACCEPT):
                back[at, counter] = np.maximum(back[at, counter], answered * SHARE_OF_EACH_ANSWER)
        return back

    def _unfinished(
        self, rows: Ints, flows: Exchange, has_history: Bools, is_untracked: Bools
    ) -> Floats:
        table, unfinished = self._table, formulas.unfinished(flows, has_history, is_untracked)
        # Where the requests pass through this network too, their spoofer is the one to stop.
        if len(at := np.flatnonzero(self._latest.is_misdirected[rows])):
            direction = table.direction[rows[at]]
            at = at[table.opposite[direction] == NOBODY]
            unfinished[at] = formulas.reflected(flows.rate[at], flows.payload[at])
        return unfinished

    def _discount_bursts(
        self, rows: Ints, flows: Exchange, unfinished: Floats, resets: Floats
    ) -> Floats:
        """Cut both rates to what the last window showed too, and give the most that was cut.

        Honest clients repeat SYNs to a stalled server, and abandon connections, in bursts.
        """
        is_unanswered = formulas.MARGIN * flows.back_rate < unfinished
        may_be_burst = (flows.protocol == TCP) & (self.is_established[rows] | is_unanswered)
        most = np.zeros(len(rows), np.float32)
        for rate, last in ((unfinished, self._last_unfinished), (resets, self._last_resets)):
            change = rate - last[rows]
            at = np.flatnonzero(change)
            last[rows[at]] = rate[at]
            unconfirmed = np.maximum(change[at], 0) * may_be_burst[at]
            rate[at] -= unconfirmed
            most[at] = np.maximum(most[at], unconfirmed)
        return most

    def _is_to_blame_for_resets(self, rows: Ints) -> Bools:
        """A spoofer provokes resets to and from the host that it imitates, which is innocent.

        Where an address enters at several ports, they count only against a flow whose answers
        are addressed to some other machine; or where a router is all that makes it enter twice.
        """
        table = self._table
        direction = table.direction[rows]
        opposite = table.opposite[direction]
        holders = table.directions.holders
        is_astray = table.sender_mac[rows] != table.receiver_mac[table.busiest[opposite]]
        has_one_peer: Bools = holders[opposite] <= 1
        is_routed = table.is_routed(direction) & (has_one_peer | table.is_routed(opposite))
        is_to_blame: Bools = is_routed | (has_one_peer & ((holders[direction] == 1) | is_astray))
        return is_to_blame
