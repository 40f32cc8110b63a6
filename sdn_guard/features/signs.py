"""Signs, in packets per second, that traffic is not part of any conversation.

These are measurements: how much of each makes a flood is for the model to say. The two ends of
a conversation are read at different moments, so one explains the other with a margin.
"""

import numpy as np

from sdn_guard.features.readings import Floats, Ints
from sdn_guard.identities import ICMP, ICMPV6, TCP, UDP, Counter, Special


MARGIN = 2
UDP_HEADER_BYTES = 8
REPLIES_PER_REQUEST = 8  # packets that one request may draw from a server
PACKETS_PER_ACKNOWLEDGEMENT = 200  # receive offload acknowledges some 45 segments at a time
FRAGMENTS_PER_DATAGRAM = 45 * MARGIN


def unfinished(
    protocol: Ints,
    own: Floats,
    back: Floats,
    rate: Floats,
    back_rate: Floats,
    whole: Floats,
    payload: Floats,
) -> Floats:
    """Packets that begin or continue something which never takes place.

    `own` and `back` hold a rate per Counter; `whole` is the rate of unfragmented packets and
    first fragments between the same two addresses; `payload` is the mean size after IP headers.
    """
    requests = own[:, Counter.REQUEST]
    handshakes = np.minimum(back[:, Counter.ACCEPT], own[:, Counter.PLAIN])
    unacknowledged = rate - PACKETS_PER_ACKNOWLEDGEMENT * back_rate
    sign = np.select(
        [
            protocol == TCP,
            (protocol == ICMP) | (protocol == ICMPV6),
            protocol == Special.FRAGMENT,
            (protocol == UDP) & (payload < UDP_HEADER_BYTES + 1),
            (protocol == Special.ODD_TCP) | (protocol == Special.SOLICITATION),
        ],
        [
            np.maximum(requests - MARGIN * handshakes, unacknowledged),
            requests,
            rate - FRAGMENTS_PER_DATAGRAM * whole,
            rate,
            rate,
        ],
    )
    return np.clip(sign, 0, None)


def resets(own: Floats, back: Floats, rate: Floats, back_rate: Floats) -> Floats:
    """TCP packets that belong to no connection, by the word of either end."""
    disowned = np.minimum(own[:, Counter.REQUEST], own[:, Counter.RESET])
    connections = back[:, Counter.REQUEST] + back[:, Counter.ACCEPT]
    rejected = np.minimum(back[:, Counter.RESET] - MARGIN * connections, rate)
    unprovoked = own[:, Counter.RESET] - MARGIN * back_rate
    sign: Floats = np.maximum(np.maximum(disowned, rejected), unprovoked)
    return sign


def refused(rate: Floats, back_rate: Floats, accepted_rate: Floats, errors: Floats) -> Floats:
    """The rate beyond what the receiver had been taking, while it sends ICMP errors back.

    A stream whose viewer has left was accepted until then, and a server's answers are
    explained by the queries.
    """
    unexplained = rate - np.maximum(MARGIN * accepted_rate, REPLIES_PER_REQUEST * back_rate)
    sign: Floats = np.maximum(unexplained, 0) * (errors >= 0.5)
    return sign
