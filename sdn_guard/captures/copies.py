"""Tell the packets that a capture holds twice, such as on entering and on leaving a router."""

import numpy as np

from sdn_guard.captures.matching import Keys, address_keys, grouped, mixed
from sdn_guard.captures.packets import Packets
from sdn_guard.core.arrays import Bools, Ints
from sdn_guard.core.identities import TCP, UDP
from sdn_guard.core.network.fields import Datagrams, cut_to
from sdn_guard.core.network.headers import ARP_BYTES

_LONGEST_TRANSIT_SECONDS = 1.0
_REMEMBERED_PACKETS = 1 << 13  # from one batch to the next


class Copies:
    """A copy is a packet that was seen just before from another vantage, such as an interface.

    A flood may repeat one packet exactly. So the fifth of its kind from one vantage is a copy
    only if another vantage has had five.
    """

    def __init__(self) -> None:
        self._recent: tuple[Packets, Ints] | None = None

    def among(self, packets: Packets, vantage: Ints) -> Bools:
        """Which of the next packets are copies."""
        earlier, their_vantage = self._recent or (packets[:0], vantage[:0])
        self._recent = packets[-_REMEMBERED_PACKETS:], vantage[-_REMEMBERED_PACKETS:]
        vantage = np.append(their_vantage, vantage)
        if (vantage == vantage[0]).all():
            return np.zeros(len(packets), np.bool_)

        content = np.append(_fingerprints(earlier), _fingerprints(packets))
        order, is_new = grouped(content)
        time = np.append(earlier.time, packets.time)[order]
        is_new[1:] |= np.diff(time) > _LONGEST_TRANSIT_SECONDS
        # From here on, packets that are alike and close in time have the same number.
        kind = is_new.cumsum()
        turn = _earlier_equals(mixed(kind, vantage[order]))
        is_copy = np.empty(len(order), np.bool_)
        is_copy[order] = _earlier_equals(mixed(kind, turn)) > 0
        return is_copy[len(earlier) :]


def _fingerprints(packets: Packets) -> Keys:
    """A hash of what forwarding leaves alone: not the TTL, the class, checksums or padding."""
    octets, datagrams = packets.octets, Datagrams(packets.octets)
    is_ipv6, is_ip = datagrams.is_ipv6, datagrams.is_ip
    ends = np.where(
        is_ipv6,
        mixed(address_keys(octets[:, 8:24]), address_keys(octets[:, 24:40])),
        mixed(*np.ascontiguousarray(octets[:, 12:20]).view(np.uint64).T),
    )
    # TCP's checksum lies past these 16 bytes.
    transport = cut_to(
        datagrams.transport[:, :16].copy(), datagrams.length - datagrams.header_length
    )
    transport[datagrams.protocol == UDP, 6:8] = 0
    transport[~np.isin(datagrams.protocol, (TCP, UDP)), 2:4] = 0  # where ICMP has its checksum
    header = datagrams.length, datagrams.whole("ip_identification"), datagrams.fragmenting
    of_ip = mixed(ends, datagrams.protocol, *header, address_keys(transport))
    return np.where(is_ip, of_ip, mixed(*octets[:, :ARP_BYTES].copy().view(np.uint32).T))


def _earlier_equals(values: Keys) -> Ints:
    """For each value, how many before it are the same."""
    (order, is_first), places = grouped(values), np.arange(len(values))
    counts = np.empty(len(values), np.int64)
    counts[order] = places - np.maximum.accumulate(places * is_first)
    return counts
