"""Find the IP and ARP packets in captured frames, and say why a frame has none."""

from collections import Counter as Tally
from typing import Any, NamedTuple

import numpy as np
from dpkt import pcap

from sdn_guard.captures import layers
from sdn_guard.captures.formats import Records
from sdn_guard.captures.layers import LINK, PAYLOAD, PORT, PROTOCOL, READERS, Cursor
from sdn_guard.core.arrays import Bools, Ints
from sdn_guard.core.network.packet_classes import ARP, IPV4, IPV6

_MOST_HEADERS = 40
_REASONS = {
    layers.NOT_IP: "neither IP nor ARP",
    layers.MALFORMED: "malformed IP or ARP header",
    layers.CUT_SHORT: "headers cut short",
    layers.ENCRYPTED: "encrypted Wi-Fi",
    layers.AGGREGATED: "aggregated Wi-Fi frame",
    layers.TOO_DEEP: f"over {_MOST_HEADERS} nested headers",
}
# libpcap's names for link types, where those are no words by themselves.
_LINK_WORDS = {
    "USB": "USB",
    "BLUETOOTH": "Bluetooth",
    "IEEE802_15_4": "IEEE 802.15.4 radio",
    "IEEE802": "Token Ring",
    "CAN": "CAN bus",
    "ERF": "Endace ERF",
    "FRELAY": "Frame Relay",
    "PFLOG": "pf firewall log",
    "USER": "private use",
}
_DISTINCT_READERS = [None, *dict.fromkeys(READERS.values())]
_READER_OF = np.zeros(layers.LAYERS, np.uint8)
_READER_OF[list(READERS)] = list(map(_DISTINCT_READERS.index, READERS.values()))
# The vantage of a tunnel's content: one broadcast may be sent to many tunnel ends.
_DESTINATION_AT = {IPV4: 16, IPV6: 36}
_PACKET_TYPES = {READERS[each]: each for each in (IPV4, IPV6, ARP)}
_MIXER = 1_000_003


class Unwrapped(NamedTuple):
    """Packets in the order of the file. A tunnel's packet comes before the one that it carries."""

    frame: Ints  # its index among the records
    offset: Ints  # in that frame
    ethertype: Ints
    is_broadcast: Bools
    vantage: Ints  # differs between two sightings of one packet


def unwrap(records: Records) -> tuple[Unwrapped, Tally[str]]:
    """The packets, and by reason the frames whose innermost packet is not among them."""
    count = len(records.link)
    layer, offset = LINK + records.link, np.zeros(count, np.int64)
    is_broadcast, vantage = np.zeros(count, np.bool_), records.interface.copy()
    found, everyone = [], np.arange(count)
    for _ in range(_MOST_HEADERS):
        readers = _READER_OF[layer]
        if not readers.any():
            break
        present = np.flatnonzero(np.bincount(readers)).tolist()
        for number in filter(None, present):
            at: Any = slice(None) if len(present) == 1 else np.flatnonzero(readers == number)
            start, reader = offset[at], _DISTINCT_READERS[number]
            assert reader
            left, left_on_wire = records.captured[at] - start, records.size[at] - start
            cursor = Cursor(records.data, records.start[at] + start, left, left_on_wire)
            header = reader(cursor)
            following = np.broadcast_to(header.following, left.shape)
            if ethertype := _PACKET_TYPES.get(reader):
                kinds = np.full(len(left), ethertype)
                columns = everyone[at], start, kinds, is_broadcast[at], vantage[at]
                is_sound = following <= PAYLOAD
                found.append(Unwrapped(*(each[is_sound] for each in columns)))
                if ethertype != ARP and _READER_OF[following].any():
                    header = header._replace(vantage=cursor.number(_DESTINATION_AT[ethertype], 4))
            elif (is_cut := header.length > left).any():
                following = np.where(is_cut & ~_is_payload(following), layers.CUT_SHORT, following)
            if header.is_broadcast is not None:
                is_broadcast[at] = header.is_broadcast
            if header.vantage is not None:
                vantage[at] = vantage[at] * _MIXER + header.vantage
            layer[at], offset[at] = following, start + header.length
    layer[_READER_OF[layer] > 0] = layers.TOO_DEEP
    return _in_order(found), _reasons(layer[~_is_payload(layer)])


def _is_payload(layer: Ints) -> Bools:
    """Whether the layer is just what an IP packet carries."""
    is_payload: Bools = (layer == PAYLOAD) | ((layer >= PROTOCOL) & (layer <= PORT + 0xFFFF))
    return is_payload


def _in_order(found: list[Unwrapped]) -> Unwrapped:
    if len(found) == 1:
        return found[0]
    nothing = np.zeros(0, np.int64)
    parts = [Unwrapped(nothing, nothing, nothing, nothing > 0, nothing), *found]
    columns = [np.concatenate(each) for each in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return Unwrapped(*(each[order] for each in columns))


def _reasons(last_layers: Ints) -> Tally[str]:
    reasons: Tally[str] = Tally()
    distinct, counts = np.unique(
        np.where(last_layers < LINK, layers.NOT_IP, last_layers), return_counts=True
    )
    for layer, count in zip(distinct.tolist(), counts.tolist(), strict=True):
        reasons[_REASONS.get(layer) or _link_name(layer - LINK)] += count
    return reasons


def _link_name(link: int) -> str:
    names = (k[4:] for k, number in vars(pcap).items() if k.startswith("DLT_") and number == link)
    name = next(names, "unknown")
    words = (words for prefix, words in _LINK_WORDS.items() if name.startswith(prefix))
    return f"link type {link} ({next(words, name.replace('_', ' '))})"
