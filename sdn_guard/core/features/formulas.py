"""Signs, in packets per second, that traffic is not part of any conversation.

These are measurements: how much of each makes a flood is for the model to say. The two ends of
a conversation are read at different moments, so one explains the other with a margin.
"""

from dataclasses import dataclass

import numpy as np

from sdn_guard.core.flows.readings import Bools, Floats, Ints
from sdn_guard.core.identities import TCP, UDP, Counter, Signature, Special

MARGIN = 2
REPLIES_PER_REQUEST = 8  # packets that one request may draw from a server
PACKETS_PER_ACKNOWLEDGEMENT = 200  # receive offload acknowledges some 45 segments at a time
FRAGMENTS_PER_DATAGRAM = 45 * MARGIN
UDP_HEADER_BYTES, LARGE_PAYLOAD_BYTES = 8, 256
# Linux answers a stream at a closed port with six errors at once, and a stray lookup with fewer.
ERRORS_OF_A_REFUSAL = 3.5
ERRORS_IN_AN_UNKNOWN_PROTOCOL = 4  # one such error is a refusal, for nearly a second
# One loud flood is no crowd, and must not implicate the quiet flows around it.
MOST_FROM_ONE_OF_A_CROWD = 150.0
# A monitor's pings to many hosts are answered, and burden none of them.
WEIGHT_OF_AN_ANSWERED_PING = 0.5
# chargen, DNS, portmap, NTP, NetBIOS, SNMP, CLDAP, MSSQL, SSDP, WS-Discovery and memcached
AMPLIFIERS = frozenset((19, 53, 111, 123, 137, 161, 389, 1434, 1900, 3702, 11211))
FIRST_CLIENT_PORT, SMALL_PACKET_BYTES = 1024, 64


@dataclass(frozen=True)
class Exchange:
    """Rates of some flows and of their reverse traffic. `own` and `back` are by Counter."""

    protocol: Ints
    own: Floats
    back: Floats
    rate: Floats
    back_rate: Floats
    payload: Floats  # mean bytes after the IP headers


def unfinished(
    flows: Exchange, whole: Floats, has_history: Bools, is_aggregate: Bools, is_untracked: Bools
) -> Floats:
    """Packets that begin or continue something which never takes place.

    `whole` is how many fragments the other packets between the same two addresses could begin.
    A connection with a history may close or stall unacknowledged.
    """
    protocol, rate, back_rate = flows.protocol, flows.rate, flows.back_rate
    handshakes = np.minimum(flows.back[:, Counter.ACCEPT], flows.own[:, Counter.PLAIN])
    is_tcp = protocol == TCP
    # A pool of one source's pings may be a monitor's round of many hosts, if they answer.
    explained = np.where(is_tcp, MARGIN * handshakes, back_rate * (is_aggregate & ~is_untracked))
    sign: Floats = np.maximum(flows.own[:, Counter.REQUEST] - explained, 0)
    is_empty = (protocol == UDP) & (flows.payload < UDP_HEADER_BYTES + 1)
    for applies, packets in (
        (is_tcp & ~has_history, rate - PACKETS_PER_ACKNOWLEDGEMENT * back_rate),
        (protocol == Special.FRAGMENT, rate - whole),
        ((protocol == Special.ODD_TCP) | is_empty, rate),
        (is_untracked & (protocol < min(Special)), rate - REPLIES_PER_REQUEST * back_rate),
    ):
        sign = np.maximum(sign, packets * applies)
    return sign


def is_misdirected_answer(protocol: int, signature: Signature) -> bool:
    """From a service that amplifies, to another service's port: no client asks from there."""
    _, source, destination = signature
    is_to_a_service = destination is not None and destination < FIRST_CLIENT_PORT
    return protocol == UDP and source in AMPLIFIERS and is_to_a_service and destination != source


def reflected(rate: Floats, payload: Floats) -> Floats:
    """Reflection harms by size, so an answer weighs as many small packets as it would fill."""
    sign: Floats = rate * np.fmax(payload / SMALL_PACKET_BYTES, 1)
    return sign


def fragments_begun(protocol: Ints, rate: Floats, payload: Floats) -> Floats:
    """Only a flow of large datagrams can be the beginning of many fragments each."""
    is_large = (protocol != TCP) & ~(payload < LARGE_PAYLOAD_BYTES)
    each = np.where(is_large, FRAGMENTS_PER_DATAGRAM, MARGIN) * (protocol != Special.FRAGMENT)
    begun: Floats = (rate * each).astype(np.float32)
    return begun


def resets(flows: Exchange) -> Floats:
    """TCP packets that belong to no connection, by the word of either end."""
    own, back = flows.own, flows.back
    # A connection that was closed may draw a reset for whatever was still on its way.
    closes = np.maximum(own[:, Counter.CLOSE], back[:, Counter.CLOSE])
    disowned = np.minimum(own[:, Counter.REQUEST], own[:, Counter.RESET]) - MARGIN * closes
    # Anyone can send resets. They do not count against packets that are being acknowledged.
    connections = back[:, Counter.REQUEST] + back[:, Counter.ACCEPT]
    unacknowledged = flows.rate - PACKETS_PER_ACKNOWLEDGEMENT * back[:, Counter.PLAIN]
    rejected = np.minimum(back[:, Counter.RESET] - MARGIN * connections, unacknowledged)
    unprovoked = own[:, Counter.RESET] - MARGIN * flows.back_rate
    sign: Floats = np.maximum(np.maximum(disowned, rejected), np.maximum(unprovoked, 0))
    return sign


def refused(rate: Floats, back_rate: Floats, accepted_rate: Floats, errors: Floats) -> Floats:
    """The rate beyond what the receiver had been taking, while it sends ICMP errors back.

    A stream whose viewer has left was accepted until then, and a server's answers are
    explained by the queries.
    """
    unexplained = rate - np.maximum(MARGIN * accepted_rate, REPLIES_PER_REQUEST * back_rate)
    sign: Floats = np.maximum(unexplained, 0) * (errors >= ERRORS_OF_A_REFUSAL)
    return sign


def crowd(own: Floats, sums: Floats) -> Floats:
    """The unwanted rate of the rest of a group, discounted for a flow slower than they are.

    `sums` holds the sum of all the members' rates, and the sum of their squares.
    """
    others, squares = sums[:, 0] - own, sums[:, 1] - own * own
    typical = squares / np.maximum(others, 1)
    sign: Floats = np.maximum(others, 0) * np.minimum(own / np.maximum(typical, 1), 1) ** 2
    return sign
