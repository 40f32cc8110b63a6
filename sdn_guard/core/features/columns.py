"""Every feature: its name, its meaning and its formula, for detection and recording alike."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.flows.readings import BYTES_PER_KILOBIT, RX_BYTES, SECONDS, TX_BYTES
from sdn_guard.core.identities import ICMP, ICMP_ERRORS, ICMPV6, TCP, Counter, Special
from sdn_guard.core.network.headers import FRAGMENT_HEADER

# Names the meanings below. A model trained on other meanings is refused, so raise the number
# whenever one changes. tests/test_golden.py fails until then.
FEATURE_SET = "sdn_guard/1"

_PLAIN_PROTOCOL = np.arange(max(Special) + 1)
_PLAIN_PROTOCOL[[ICMPV6, *ICMP_ERRORS, Special.SOLICITATION]] = ICMP
_PLAIN_PROTOCOL[[Special.ODD_TCP, Special.FRAGMENT]] = TCP, FRAGMENT_HEADER
_PLAIN_PROTOCOL[Special.ARP] = 0


class Feature(NamedTuple):
    meaning: str  # for dataset cards and the manual
    of: Callable[[Window], NDArray[Any]]  # one value per flow


def _packets(window: Window) -> NDArray[Any]:
    return window.flows.rate * window.seconds


def _bytes(window: Window) -> NDArray[Any]:
    return window.flows.byte_rate * window.seconds


def _kbps(window: Window, column: int) -> NDArray[Any]:
    seconds, kilobits = window.port_gain(SECONDS), window.port_gain(column) / BYTES_PER_KILOBIT
    kbps: NDArray[Any] = kilobits / np.where(seconds > 0, seconds, np.nan)
    return kbps


def _ip_flows(window: Window) -> NDArray[Any]:
    table = window.table
    return window.by_switch([table.at_switch[s] - table.arp_at_switch[s] for s in window.switches])


def _crowd_rate(window: Window) -> NDArray[Any]:
    crowd = np.zeros(len(window), np.float32)
    at = np.flatnonzero(window.unwanted.greatest)
    crowd[at] = window.crowds.around(window.rows[at])
    return crowd


# After Ahuja, Singal and Mukhopadhyay, with counts taken per window.
_AHUJA = {
    "pktcount": Feature("The flow's packets in the window", _packets),
    "bytecount": Feature("Its bytes in the window", _bytes),
    "pktperflow": Feature(
        "The published name for packets in the window: equal to pktcount", _packets
    ),
    "byteperflow": Feature("Likewise equal to bytecount", _bytes),
    "pktrate": Feature("Packets per second", lambda w: w.flows.rate),
    "dur": Feature("Seconds since the flow was first counted", lambda w: w.counters.age[w.rows]),
    "flows": Feature("IP flows being counted on the switch", _ip_flows),
    "packetins": Feature(
        "Packet-ins from the switch's hosts in the window", lambda w: w.by_switch(w.packet_ins)
    ),
    "Pairflow": Feature(
        "1 if the reverse flow is being counted",
        lambda w: w.table.opposite[w.table.direction[w.rows]] != NOBODY,
    ),
    "Protocol": Feature(
        "IP protocol; 1 for ICMP of either family, 44 for later fragments, 0 for ARP",
        lambda w: _PLAIN_PROTOCOL[w.flows.protocol],
    ),
    "tx_bytes": Feature(
        "Bytes that the port sent to its host in the window", lambda w: w.port_gain(TX_BYTES)
    ),
    "rx_bytes": Feature(
        "Bytes that the port received in the window", lambda w: w.port_gain(RX_BYTES)
    ),
    "tx_kbps": Feature("The port's kilobits per second to its host", lambda w: _kbps(w, TX_BYTES)),
    "rx_kbps": Feature(
        "The port's kilobits per second from its host", lambda w: _kbps(w, RX_BYTES)
    ),
    "tot_kbps": Feature("Their sum", lambda w: _kbps(w, TX_BYTES) + _kbps(w, RX_BYTES)),
}
AHUJA_FEATURES = list(_AHUJA)
FEATURES = {
    **_AHUJA,
    "bytes_per_packet": Feature(
        "Mean size after the Ethernet and IP headers", lambda w: w.flows.payload
    ),
    "request_share": Feature(
        "Share of packets that are TCP SYNs or ICMP echo requests",
        lambda w: w.flows.own[:, Counter.REQUEST] / w.flows.rate,
    ),
    "unfinished_rate": Feature(
        "Packets per second that lead to no conversation: SYNs without a handshake, "
        "unacknowledged TCP, impossible flags, orphan fragments, empty datagrams, unanswered "
        "untracked sources, and echo and broadcast ARP requests. Unasked answers from an "
        "amplifier to another service's port count once for every 64 bytes",
        lambda w: w.unwanted.unfinished,
    ),
    "reset_rate": Feature(
        "TCP packets per second that either end says belong to no connection",
        lambda w: w.unwanted.resets,
    ),
    "refused_rate": Feature(
        "Once the receiver has returned a burst of ICMP errors: packets per second beyond what it "
        "had been accepting, and beyond what its own requests explain",
        lambda w: w.unwanted.refused,
    ),
    "flooded_rate": Feature(
        "Packets per second to everyone, or to a receiver that cannot be found",
        lambda w: w.unwanted.flooded,
    ),
    "crowd_rate": Feature(
        "The four rates above, at most 150 per flow, summed over the other flows from this source "
        "or of this protocol to this destination; less for a flow slower than they are. "
        "A source's answered pings count half",
        _crowd_rate,
    ),
    "reverse_packets": Feature(
        "Packets coming back per packet sent", lambda w: w.flows.back_rate / w.flows.rate
    ),
    "reverse_bytes": Feature(
        "Bytes coming back per packet sent", lambda w: w.flows.back_byte_rate / w.flows.rate
    ),
    "spoke_first": Feature(
        "1 if the flow was seen before its reverse", lambda w: w.table.spoke_first[w.rows]
    ),
}
UNWANTED_RATES = ["unfinished_rate", "reset_rate", "refused_rate", "flooded_rate", "crowd_rate"]


def _sampled(name: str, meaning: str) -> Feature:
    return Feature(meaning, lambda window: window.samples.field(name))


# From a packet's headers. Not its ports, nor its TTL, which is how the lab marks attacks.
SAMPLED_FEATURES = {
    name: _sampled(name, meaning)
    for name, meaning in {
        "ip_length": "Of the flow's latest packet-in: its IP length",
        "ip_flags": "Its fragment flags: 2 for don't fragment, 1 for more fragments",
        "tcp_flags": "Its TCP flags, as one byte",
        "tcp_header_length": "The length of its TCP header, with options",
        "icmp_type": "Its ICMP type",
    }.items()
}
LIVE_FEATURES = FEATURES | SAMPLED_FEATURES


def feature_matrix(window: Window, names: Sequence[str]) -> NDArray[np.float32]:
    """One row per active flow. Only the named features are computed."""
    matrix = np.empty((len(window), len(names)), np.float32, order="F")
    for column, name in enumerate(names):
        matrix[:, column] = LIVE_FEATURES[name].of(window)
    return matrix
