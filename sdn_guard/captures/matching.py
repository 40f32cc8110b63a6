"""Sort captured packets as a switch's count table would."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdn_guard.captures.packets import Packets
from sdn_guard.core.arrays import Bools, Ints
from sdn_guard.core.identities import RESOLUTION, TCP, Counter, Direction, is_any, is_ipv6
from sdn_guard.core.network.fields import Datagrams, Octets, number_at
from sdn_guard.core.network.packet_classes import ACK, ARP, Facts, classify_many

Keys = NDArray[np.uint64]
_MIXERS = np.random.default_rng(0).integers(2**63, size=8, dtype=np.uint64) * np.uint64(
    2
) + np.uint64(1)
_ANY = np.uint64(0x5D9A4)


def mixed(*columns: Any) -> Keys:
    """A 64-bit hash of whole numbers."""
    key = np.zeros(len(columns[0]), np.uint64)
    for column, mixer in zip(columns, _MIXERS, strict=False):
        key ^= np.asarray(column).astype(np.uint64, copy=False)
        key *= mixer
        key ^= key >> 29
    return key


def grouped(keys: Keys) -> tuple[Ints, Bools]:
    """An order that brings equal hashes together, earliest first; and where in it a group begins.

    Each hash gives its low bits to its index, since sorting is ten times as fast as `argsort`.
    """
    bits = len(keys).bit_length()
    packed = np.sort(keys >> bits << bits | np.arange(len(keys), dtype=np.uint64))
    begins = np.ones(len(keys), np.bool_)
    begins[1:] = (packed[1:] ^ packed[:-1]) >> bits > 0
    return (packed & (1 << bits) - 1).astype(np.int64), begins


def address_keys(addresses: Octets) -> Keys:
    """Each row is an address, padded to 16 bytes."""
    return mixed(*np.ascontiguousarray(addresses).view(np.uint64).T)


@lru_cache(maxsize=4096)
def _key_of_address(address: bytes) -> Keys:
    padded = np.frombuffer(address.ljust(16, b"\0"), np.uint8)[None]
    return np.array([_ANY]) if is_any(address) else address_keys(padded)


def key_of(direction: Direction) -> int:
    source, destination, protocol = direction
    kind = [protocol << 1 | is_ipv6(source)]
    return int(mixed(_key_of_address(source), _key_of_address(destination), kind)[0])


@dataclass(frozen=True)
class Sorted:
    """Packets, with the flow and the Counter that each belongs to."""

    packets: Packets
    datagrams: Datagrams
    sources: Octets
    destinations: Octets
    protocol: Ints
    counter: Ints
    keys: Keys  # for each packet its flow's, then its three aggregates', narrowest first


def sort_packets(packets: Packets) -> Sorted:
    octets, datagrams, is_arp = packets.octets, Datagrams(packets.octets), packets.ethertype == ARP
    protocol, counter = _classify(packets, datagrams)

    sources, destinations = np.zeros((2, len(packets), 16), np.uint8)
    for addresses, at in ((sources, 12), (destinations, 16)):
        addresses.view(np.uint32)[:, 0] = octets[:, at : at + 4].view(np.uint32)[:, 0]
    arp, long = np.flatnonzero(is_arp), np.flatnonzero(datagrams.is_ipv6)
    sources[arp, :4], destinations[arp, :4] = octets[arp, 14:18], octets[arp, 24:28]
    sources[long], destinations[long] = octets[long, 8:24], octets[long, 24:40]
    source, anyone = address_keys(sources), np.full(len(packets), _ANY)
    destination = np.where(np.isin(protocol, RESOLUTION), anyone, address_keys(destinations))
    ends = (source, destination), (source, anyone), (anyone, destination), (anyone, anyone)
    kind = (protocol << 1 | datagrams.is_ipv6).astype(np.uint64)
    keys = np.stack([mixed(*each, kind) for each in ends]).T
    return Sorted(packets, datagrams, sources, destinations, protocol, counter, keys)


def ends_before_flags(packets: Packets, datagrams: Datagrams) -> Bools:
    """Whether what was captured of each packet ends before the place of TCP's flags."""
    return packets.captured < datagrams.header_length + 14


def _classify(packets: Packets, datagrams: Datagrams) -> tuple[Ints, Ints]:
    # A short snap length hides the flags. They are not odd for that.
    has_flags = ~ends_before_flags(packets, datagrams)
    is_first = ~datagrams.is_later
    facts = Facts(
        ethertype=packets.ethertype,
        ip_proto=datagrams.protocol,
        is_later_fragment=datagrams.is_later,
        icmp_type=datagrams.whole("icmp_type") * is_first,
        tcp_flags=np.where(has_flags, datagrams.whole("tcp_flags"), ACK) * is_first,
        arp_op=number_at(packets.octets, 6, 2),
        # Not every capture has MAC addresses, but an IPv6 group's address begins with all ones.
        is_to_a_group=np.where(
            datagrams.is_ipv6, packets.octets[:, 24] == 0xFF, packets.is_broadcast
        ),
    )
    return classify_many(facts)


def continues_a_connection(found: Sorted) -> Bools:
    """TCP segments that follow on from an earlier one: proof of a peer, though it be unseen."""
    datagrams = found.datagrams
    at = np.flatnonzero((found.protocol == TCP) & (found.counter == Counter.PLAIN))
    words = datagrams.transport.view(">u4")
    order, is_first = grouped(mixed(found.keys[:, 0][at], words[:, 0][at]))
    at = at[order]
    steps = [np.abs(np.diff(words[:, word][at].astype(np.int64))) for word in (1, 2)]
    follows = ~is_first[1:] & (sum(steps) > 0) & (np.maximum(*steps) < 1 << 20)
    continues = np.zeros(len(found.protocol), np.bool_)
    continues[at[1:][follows]] = True
    # Where a short snap length has cut the numbers off, there is no proof against it either.
    continues[at] |= ends_before_flags(found.packets, datagrams)[at]
    return continues
