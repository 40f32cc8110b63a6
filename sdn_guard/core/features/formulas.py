"""How many packets a second are not part of any conversation.

These are measurements: how much of each makes a flood is for the model to say. The two ends of
a conversation are read at different moments, so one explains the other with a margin.
"""

from typing import NamedTuple

import numpy as np

from sdn_guard.core.arrays import Bools, Floats, Ints
from sdn_guard.core.identities import TCP, UDP, Counter, Signature, Special
from sdn_guard.core.network.headers import UDP_BYTES

# Ratio (lab): by this much, one end's packets may outnumber those of the other that explain them.
MARGIN = 2
# Packets (lab): what one request may draw from a server.
REPLIES_PER_REQUEST = 8
# Packets (Linux): with receive offload it acknowledges some 45 segments at a time, or more.
PACKETS_PER_ACKNOWLEDGEMENT = 200
# Fragments (protocol): a datagram of 64 KiB makes 45 on Ethernet.
FRAGMENTS_PER_DATAGRAM = 45 * MARGIN
# Bytes (lab): a smaller packet is taken to be a whole datagram.
LARGE_PAYLOAD_BYTES = 256
# Errors (Linux): it answers a stream at a closed port with six at once, and a lookup with fewer.
ERRORS_OF_A_REFUSAL = 3.5
# Ports (protocol): chargen, DNS, portmap, NTP, NetBIOS, SNMP, CLDAP, MSSQL, SSDP, WS-Discovery
# and memcached.
AMPLIFIERS = frozenset((19, 53, 111, 123, 137, 161, 389, 1434, 1900, 3702, 11211))
# Port (protocol): lower ones are for services.
FIRST_CLIENT_PORT = 1024
# Share of the connections opened (lab): where this many are also closed, they took place.
CLOSING = 0.3
# Bytes (protocol): the smallest Ethernet frame.
SMALL_PACKET_BYTES = 64


class Exchange(NamedTuple):
    """Rates of some flows and of their reverse traffic, per second."""

    protocol: Ints
    own: Floats  # packets, by Counter
    rate: Floats  # their sum
    byte_rate: Floats
    payload: Floats  # mean bytes after the IP headers
    back: Floats
    back_rate: Floats
    back_byte_rate: Floats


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
    # An aggregate of one source's pings may be a monitor's round of many hosts, if they answer.
    explained = np.where(is_tcp, MARGIN * handshakes, back_rate * (is_aggregate & ~is_untracked))
    unwanted: Floats = np.maximum(flows.own[:, Counter.REQUEST] - explained, 0)
    is_empty = (protocol == UDP) & (flows.payload < UDP_BYTES + 1)
    for applies, packets in (
        (is_tcp & ~has_history, rate - PACKETS_PER_ACKNOWLEDGEMENT * back_rate),
        (protocol == Special.FRAGMENT, rate - whole),
        ((protocol == Special.ODD_TCP) | is_empty, rate),
        (is_untracked & (protocol < min(Special)), rate - REPLIES_PER_REQUEST * back_rate),
    ):
        unwanted = np.maximum(unwanted, packets * applies)
    return unwanted


def completes_connections(own: Floats) -> Bools:
    """Whether one direction alone shows connections that open, carry something and close."""
    opened = own[:, Counter.REQUEST] + own[:, Counter.ACCEPT]
    closes: Bools = (opened > 0) & (own[:, Counter.CLOSE] > CLOSING * opened)
    return closes & (own[:, Counter.PLAIN] >= opened)


def is_misdirected_answer(protocol: int, signature: Signature) -> bool:
    """From a service that amplifies, to another service's port: no client asks from there."""
    _, source, destination = signature
    is_to_a_service = destination is not None and destination < FIRST_CLIENT_PORT
    return protocol == UDP and source in AMPLIFIERS and is_to_a_service and destination != source


def reflected(rate: Floats, payload: Floats) -> Floats:
    """Reflection harms by size, so an answer weighs as many small packets as it would fill."""
    unwanted: Floats = rate * np.fmax(payload / SMALL_PACKET_BYTES, 1)
    return unwanted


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
    unwanted: Floats = np.maximum(np.maximum(disowned, rejected), np.maximum(unprovoked, 0))
    return unwanted


def strays(flows: Exchange) -> Floats:
    """What `resets` would be without the flow's acknowledged packets, behind which a flood hides.

    Only samples can tell whether the packets that draw these resets are a connection's own.
    """
    own, back = flows.own, flows.back
    handshakes = [Counter.REQUEST, Counter.ACCEPT, Counter.CLOSE]
    explained = MARGIN * np.maximum(own[:, handshakes], back[:, handshakes]).sum(axis=1)
    rejected = np.minimum(back[:, Counter.RESET], own[:, Counter.PLAIN])
    unwanted: Floats = np.maximum(np.maximum(rejected, own[:, Counter.RESET]) - explained, 0)
    return unwanted


def refused(rate: Floats, back_rate: Floats, accepted_rate: Floats, errors: Floats) -> Floats:
    """The rate beyond what the receiver had been taking, while it sends ICMP errors back.

    A stream whose viewer has left was accepted until then, and a server's answers are
    explained by the queries.
    """
    unexplained = rate - np.maximum(MARGIN * accepted_rate, REPLIES_PER_REQUEST * back_rate)
    unwanted: Floats = np.maximum(unexplained, 0) * (errors >= ERRORS_OF_A_REFUSAL)
    return unwanted


def crowd(own: Floats, sums: Floats) -> Floats:
    """The unwanted rate of the rest of a group, discounted for a flow slower than they are.

    `sums` holds the sum of all the members' rates, and the sum of their squares.
    """
    others, squares = sums[:, 0] - own, sums[:, 1] - own * own
    typical = squares / np.maximum(others, 1)
    unwanted: Floats = np.maximum(others, 0) * np.square(
        np.minimum(own / np.maximum(typical, 1), 1)
    )
    return unwanted
