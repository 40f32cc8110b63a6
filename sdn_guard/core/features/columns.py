"""Every feature, defined once for detection and recording. See datasets/meanings.py."""

import socket
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdn_guard.core.features import formulas
from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.index import NOBODY
from sdn_guard.core.flows.readings import RX_BYTES, SECONDS, TX_BYTES
from sdn_guard.core.identities import ICMP, ICMP_ERRORS, ICMPV6, TCP, Counter, Special

# Names the meanings below. A model trained on other meanings is refused.
FEATURE_SET = "sdn_guard/1"

_PLAIN_PROTOCOL = np.arange(max(Special) + 1)
_PLAIN_PROTOCOL[[ICMPV6, *ICMP_ERRORS, Special.SOLICITATION]] = ICMP
_PLAIN_PROTOCOL[[Special.ODD_TCP, Special.FRAGMENT]] = TCP, socket.IPPROTO_FRAGMENT
_PLAIN_PROTOCOL[Special.ARP] = 0


def _packets(window: Window) -> NDArray[Any]:
    return window.packet_rate * window.seconds


def _bytes(window: Window) -> NDArray[Any]:
    return window.byte_rate * window.seconds


def _kbps(window: Window, column: int) -> NDArray[Any]:
    seconds = window.port_gain(SECONDS)
    kbps: NDArray[Any] = window.port_gain(column) / 125 / np.where(seconds > 0, seconds, np.nan)
    return kbps


def _ip_flows(window: Window) -> NDArray[Any]:
    table = window.table
    return window.by_switch([table.at_switch[s] - table.arp_at_switch[s] for s in window.switches])


def _crowd_rate(window: Window) -> NDArray[Any]:
    table, rows = window.table, window.rows
    crowd: NDArray[Any] = np.zeros(len(rows), np.float32)
    at = np.flatnonzero(window.unwanted_rate)
    for totals, groups in (
        (table.crowd_of_source, table.source),
        (table.crowd_of_target, table.target),
    ):
        own, sums = totals.parts(rows[at])[0], totals.of(groups[rows[at]])
        crowd[at] = np.maximum(crowd[at], formulas.crowd(own, sums))
    return crowd


Feature = Callable[[Window], NDArray[Any]]

# After Ahuja, Singal and Mukhopadhyay, with counts taken per window.
_AHUJA: dict[str, Feature] = {
    "pktcount": _packets,
    "bytecount": _bytes,
    "pktperflow": _packets,
    "byteperflow": _bytes,
    "pktrate": lambda w: w.packet_rate,
    "dur": lambda w: w.table.age[w.rows],
    "flows": _ip_flows,
    "packetins": lambda w: w.by_switch(w.packet_ins),
    "Pairflow": lambda w: w.table.opposite[w.table.direction[w.rows]] != NOBODY,
    "Protocol": lambda w: _PLAIN_PROTOCOL[w.table.protocol[w.rows]],
    "tx_bytes": lambda w: w.port_gain(TX_BYTES),
    "rx_bytes": lambda w: w.port_gain(RX_BYTES),
    "tx_kbps": lambda w: _kbps(w, TX_BYTES),
    "rx_kbps": lambda w: _kbps(w, RX_BYTES),
    "tot_kbps": lambda w: _kbps(w, TX_BYTES) + _kbps(w, RX_BYTES),
}
AHUJA_FEATURES = list(_AHUJA)
FEATURES: dict[str, Feature] = {
    **_AHUJA,
    "bytes_per_packet": lambda w: w.payload,
    "request_share": lambda w: w.rates[:, Counter.REQUEST] / w.packet_rate,
    "unfinished_rate": lambda w: w.unfinished_rate,
    "reset_rate": lambda w: w.reset_rate,
    "refused_rate": lambda w: w.refused_rate,
    "flooded_rate": lambda w: w.flooded_rate,
    "crowd_rate": _crowd_rate,
    "reverse_packets": lambda w: w.back_packet_rate / w.packet_rate,
    "reverse_bytes": lambda w: w.back_byte_rate / w.packet_rate,
    "spoke_first": lambda w: w.table.spoke_first[w.rows],
}
UNWANTED_RATES = ["unfinished_rate", "reset_rate", "refused_rate", "flooded_rate", "crowd_rate"]


def _sampled(name: str) -> Feature:
    return lambda window: window.samples.field(name)


# From the headers of the flow's latest reported packet. Not its ports, nor its hop limit,
# which is how the lab marks attacks.
SAMPLED_FEATURES = {
    name: _sampled(name)
    for name in ("ip_length", "ip_flags", "tcp_flags", "tcp_header_length", "icmp_type")
}
LIVE_FEATURES = FEATURES | SAMPLED_FEATURES


def feature_matrix(window: Window, names: Sequence[str]) -> NDArray[np.float32]:
    """One row per active flow. Only the named features are computed."""
    matrix = np.empty((len(window), len(names)), np.float32, order="F")
    for column, name in enumerate(names):
        matrix[:, column] = LIVE_FEATURES[name](window)
    return matrix
