"""Signs, in packets per second, that traffic is not part of any conversation.

These are measurements: how much of each makes a flood is for the model to say. The two ends of
a conversation are read at different moments, so one explains the other with a margin.
"""

import numpy as np
from numpy.typing import NDArray

from sdn_guard.identities import ICMP, ICMPV6, TCP, Counter, Special

Rates = NDArray[np.float32]

MARGIN = 2
REPLIES_PER_REQUEST = 8  # packets that one request may draw from a server
PACKETS_PER_ACKNOWLEDGEMENT = 200  # receive offload acknowledges some 45 segments at a time
FRAGMENTS_PER_DATAGRAM = 45 * MARGIN


def unfinished(
    protocol: NDArray[np.uint16],
    own: Rates,
    back: Rates,
    rate: Rates,
    back_rate: Rates,
    whole: Rates,
) -> Rates:
    """Packets that begin or continue something which never takes place.

    `own` and `back` hold a rate per Counter; `whole` is the rate of unfragmented packets and
    first fragments between the same two addresses.
    """
    requests = own[:, Counter.REQUEST]
    handshakes = np.minimum(back[:, Counter.ACCEPT], own[:, Counter.PLAIN])
    unacknowledged = rate - PACKETS_PER_ACKNOWLEDGEMENT * back_rate
    sign = np.select(
        [
            protocol == TCP,
            (protocol == ICMP) | (protocol == ICMPV6),
            protocol == Special.FRAGMENT,
            (protocol == Special.ODD_TCP) | (protocol == Special.SOLICITATION),
        ],
        [
            np.maximum(requests - MARGIN * handshakes, unacknowledged),
            requests,
            rate - FRAGMENTS_PER_DATAGRAM * whole,
            rate,
        ],
    )
    return np.maximum(sign, 0)


def resets(own: Rates, back: Rates, rate: Rates, back_rate: Rates) -> Rates:
    """TCP packets that belong to no connection, by the word of either end."""
    disowned = np.minimum(own[:, Counter.REQUEST], own[:, Counter.RESET])
    connections = back[:, Counter.REQUEST] + back[:, Counter.ACCEPT]
    rejected = np.minimum(back[:, Counter.RESET] - MARGIN * connections, rate)
    unprovoked = own[:, Counter.RESET] - MARGIN * back_rate
    sign: Rates = np.maximum(np.maximum(disowned, rejected), unprovoked)
    return sign


def refused(rate: Rates, back_rate: Rates, accepted_rate: Rates, errors: Rates) -> Rates:
    """The rate beyond what the receiver had been taking, while it sends ICMP errors back.

    A stream whose viewer has left was accepted until then, and a server's answers are
    explained by the queries.
    """
    unexplained = rate - np.maximum(MARGIN * accepted_rate, REPLIES_PER_REQUEST * back_rate)
    sign: Rates = np.maximum(unexplained, 0) * (errors >= 0.5)
    return sign
