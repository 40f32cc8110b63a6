"""Traffic that looks like a flood in the counters, and is left alone for what its samples show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sdn_guard.core.detection.alerts import Alert, Cause
from sdn_guard.core.detection.evidence import BLATANT_RATE
from sdn_guard.core.features.formulas import MARGIN, SEQUENCE_SPACE, completes_connections
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.flows.meter_counts import FLAT_OUT_RATE
from sdn_guard.core.flows.samples import ENOUGH
from sdn_guard.core.identities import (
    ICMP,
    ICMPV6,
    RESOLUTION,
    TCP,
    UDP,
    Counter,
    Flow,
    Packet,
    Signature,
    is_any,
)
from sdn_guard.core.mitigation.answers import Answers
from sdn_guard.core.mitigation.signatures import AGREEMENT

# Seconds (lab): how long the clients of a service that has stopped are left alone.
OUTAGE_SECONDS = 60.0
# Seconds (lab): a service that accepts others for the second, with no gap of the first, is up.
SERVING_GAP_SECONDS, SERVING_SECONDS = 0.5, 1.0
# Seconds (lab): an excuse outlasts its grounds by this much, since one window may be a fluke.
LINGER_SECONDS = 0.4
# Ratio to the packets that were being served (lab): refused clients retry, and so send more.
RETRY_RATIO = 4
# Share of the SYNs (lab): a service that accepts this many has not stopped.
ACCEPTING = 0.5
# Share of the SYNs (lab): this many resets, or other answers, show that they have been heard.
REJECTING = 0.1
# Seconds (protocol): with the window before its sampling, a round trip between continents.
ROUND_TRIP_SECONDS = 0.35
# Share of the samples (lab): where this many follow on from another, the flow is real TCP.
FOLLOWING = 0.5
# Bytes (Linux): its largest TCP buffer, and so the furthest that a connection moves unanswered.
LARGEST_WINDOW = 6 << 20
# Seconds (lab): how long an alert at a router's port waits for a rule where the flood first enters.
UPSTREAM_SECONDS = 1.5
# Seconds (lab): by then, most real hosts in an aggregate have returned and got their own entries.
CROWD_SECONDS = 4.0
# Share of its requests (protocol): a router asks for an address only once a second, so this many
# of its samples are for different ones.
DISTINCT = 0.5


@dataclass
class _Excuse:
    """A flow that has been left alone for what it is."""

    time: float  # when there were last grounds for that
    rate: float  # the flow's, then
    borne_at: float = -math.inf  # its last window in an outage
    outage_seconds: float = 0.0  # in all
    serving_seconds: float = 0.0  # of late, while its service accepted others


class Leniency:
    """Decides that an alert is no reason for a rule, or not yet."""

    def __init__(self, tracker: Tracker, answers: Answers) -> None:
        self._tracker, self._samples, self._answers = tracker, tracker.samples, answers
        self._excuses: dict[Flow, _Excuse] = {}
        self._passed_on_at: dict[Flow, float] = {}  # when each was first seen to be

    def pardon(
        self, alert: Alert, signature: Signature, packets: Sequence[Packet], now: float
    ) -> bool:
        """Say whether to leave this flow alone for now, and remember what that rests on."""
        flow = alert.flow
        row, age = self._tracker.table.flows.number(flow), self._samples.age(flow, now)
        if is_one_side := _is_one_side_of_tcp(alert, packets):
            self._tracker.conversations.establish(row)
        excuse = self._excuses.get(flow) or _Excuse(now, rate=0)
        may_be_a_client = not _are_bare_syns(alert, packets)
        is_outage = may_be_a_client and self._is_outage(alert, signature, row)
        if (
            is_one_side
            or (is_outage and self._bear(excuse, alert, signature, now))
            or self._is_routers_search(alert, packets)
        ):
            excuse.time, excuse.rate, self._excuses[flow] = now, alert.rate, excuse
        if self._is_passed_on(packets, now):
            self._passed_on_at.setdefault(flow, now)
        is_unsampled = flow.direction.protocol in RESOLUTION and len(packets) < ENOUGH
        may_wait = is_unsampled or (may_be_a_client and self._may_await_answers(alert, now))
        return (
            (now - excuse.time < LINGER_SECONDS and alert.rate <= MARGIN * excuse.rate)
            or (age < ROUND_TRIP_SECONDS and may_wait)
            or self._may_be_a_crowd(alert, row, age)
            or now - self._passed_on_at.get(flow, -math.inf) < UPSTREAM_SECONDS
        )

    def sweep(self, now: float) -> None:
        oldest = now - OUTAGE_SECONDS
        self._excuses = {flow: each for flow, each in self._excuses.items() if each.time > oldest}
        self._passed_on_at = {
            flow: time
            for flow, time in self._passed_on_at.items()
            if self._samples.is_watched(flow)
        }

    def _bear(self, excuse: _Excuse, alert: Alert, signature: Signature, now: float) -> bool:
        """Add a window to an outage, and say whether that can still be believed."""
        client, server, _ = alert.flow.direction
        served = self._answers.clients(
            server, signature.destination_port, now - SERVING_GAP_SECONDS
        )
        seconds = min(now - excuse.borne_at, now - alert.began)
        excuse.outage_seconds += seconds
        is_serving = (
            any(other != client for other in served) and now - excuse.borne_at < SERVING_GAP_SECONDS
        )
        excuse.serving_seconds = excuse.serving_seconds + seconds if is_serving else 0
        excuse.borne_at = now
        return excuse.outage_seconds < OUTAGE_SECONDS and excuse.serving_seconds < SERVING_SECONDS

    def _is_outage(self, alert: Alert, signature: Signature, row: int) -> bool:
        """Whether these SYNs are for a service that was taking as much, and now takes few."""
        client, server, protocol = alert.flow.direction
        requests, service = alert.own[Counter.REQUEST], signature.destination_port
        if (protocol, alert.counter) != (TCP, Counter.REQUEST):
            return False
        if max(alert.back[Counter.ACCEPT], alert.own[Counter.RESET]) >= ACCEPTING * requests:
            return False
        table, served = self._tracker.table, self._tracker.conversations.served_rate
        # Where the answers take another path, none of the server's services is known.
        offered = self._answers.services_offered(server, TCP)
        if (service in offered or not offered) and requests <= RETRY_RATIO * served[row]:
            return True
        # A load balancer tries its next server on a refusal, which a rule would make a timeout.
        is_refused = alert.back[Counter.PLAIN] >= ACCEPTING * requests
        if not (is_refused and service in self._answers.services_used(client, TCP)):
            return False
        rows = table.port_rows(alert.flow.port)
        is_its_own = table.source[rows] == table.source[row]
        return bool(requests <= RETRY_RATIO * served[rows[is_its_own]].max())

    def _may_be_a_crowd(self, alert: Alert, row: int, age: float) -> bool:
        """Whether these are answered pings from many new sources, which may be real hosts."""
        table, (source, destination, protocol) = self._tracker.table, alert.flow.direction
        are_pings = protocol in (ICMP, ICMPV6) and alert.counter is Counter.REQUEST
        is_answered = (destination, protocol) in self._tracker.admission.sent_uncounted
        if not (are_pings and is_any(source) and is_answered and alert.rate < BLATANT_RATE):
            return False
        rows = table.port_rows(alert.flow.port)
        have_returned = (table.target[rows] == table.target[row]) & (rows != row)
        return age < CROWD_SECONDS or bool(
            table.packet_rate[rows[have_returned]].sum() > alert.rate
        )

    def _is_passed_on(self, packets: Sequence[Packet], now: float) -> bool:
        """Whether a flagged flow at another port sends the like to a router, which sends these."""
        if not packets:
            return False
        last = packets[-1]
        _, destination, protocol = last.flow.direction
        return any(
            first.flow.port != last.flow.port
            and first.ttl > last.ttl
            and first.receiver_mac != last.receiver_mac
            for first in self._samples.bound_for(destination, protocol, now)
        )

    def _is_routers_search(self, alert: Alert, packets: Sequence[Packet]) -> bool:
        """Whether it asks once each for many addresses, all of which somebody is sending to."""
        if alert.flow.direction.protocol not in RESOLUTION or len(packets) < ENOUGH:
            return False
        table, admission = self._tracker.table, self._tracker.admission
        wanted = {
            packet.sought
            for packet in packets
            for target in ((packet.sought, protocol) for protocol in (TCP, UDP, ICMP, ICMPV6))
            if table.targets.number(target) or target in admission.received_uncounted
        }
        return len(wanted) >= DISTINCT * len(packets) and not is_any(alert.flow.direction.source)

    def _may_await_answers(self, alert: Alert, now: float) -> bool:
        """Whether these SYNs could be a distant client's: nobody has yet rejected them."""
        flow, requests = alert.flow, alert.own[Counter.REQUEST]
        source, _, protocol = flow.direction
        if (protocol, alert.counter) != (TCP, Counter.REQUEST) or is_any(source):
            return False
        # A window from a full switch's meters counts no resets, but its samples show them.
        has_reset = len(self._samples.of_flow(flow, Counter.RESET, now)) >= ENOUGH
        rejections = alert.own[Counter.RESET] + alert.back[Counter.PLAIN]
        return requests < FLAT_OUT_RATE and rejections < REJECTING * requests and not has_reset


def _are_bare_syns(alert: Alert, packets: Sequence[Packet]) -> bool:
    """Whether they lack the TCP options that every system's own SYNs have."""
    is_of_syns = (alert.flow.direction.protocol, alert.counter) == (TCP, Counter.REQUEST)
    bare = sum(packet.is_void for packet in packets)
    return is_of_syns and bare >= max(ENOUGH, AGREEMENT * len(packets))


def _is_one_side_of_tcp(alert: Alert, packets: Sequence[Packet]) -> bool:
    """Whether these are real connections, whose answers take a path that we do not see."""
    own, back = alert.own, alert.back
    if alert.flow.direction.protocol != TCP or alert.flow.is_aggregate:
        return False
    if alert.cause is not Cause.UNFINISHED or back[Counter.RESET]:
        return False
    if not any(back) and completes_connections(np.array([own]))[0]:
        return True
    latest: dict[Signature, Packet] = {}
    following = 0
    for packet in packets if alert.counter is Counter.PLAIN else ():
        following += packet.signature in latest and _follows(packet, latest[packet.signature])
        latest[packet.signature] = packet
    return len(packets) >= ENOUGH and following >= FOLLOWING * len(packets)


def _follows(later: Packet, earlier: Packet) -> bool:
    """Whether a segment carries the next data, or acknowledges more."""
    sent = (later.tcp_sequence - earlier.tcp_sequence) % SEQUENCE_SPACE
    received = (later.tcp_acknowledgement - earlier.tcp_acknowledgement) % SEQUENCE_SPACE
    has_moved_on = (sent > 0 and earlier.has_tcp_payload) or received > 0
    return has_moved_on and max(sent, received) < LARGEST_WINDOW
