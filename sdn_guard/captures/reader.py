"""Read a pcap or pcapng file, told by its content, in batches of bounded size."""

import logging
import struct
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scapy.error import Scapy_Exception
from scapy.utils import RawPcapReader

from sdn_guard.captures.records import Damaged, Records, read_records
from sdn_guard.core.arrays import Bools, Floats, Ints
from sdn_guard.core.network.fields import Octets, cut_to, number_at, slices, windows
from sdn_guard.core.network.headers import ETHERNET_BYTES, VLAN_TAGS
from sdn_guard.core.network.packet_classes import ARP, IPV4, IPV6
from sdn_guard.errors import UserError
from sdn_guard.output.text import Progress, quietly

_PACKETS_PER_REPORT = 2_000_000
KEPT_BYTES = 128  # enough for an ICMPv6 error and the headers that it quotes
_MOST_LINK_BYTES, _MOST_TAGS = 32, 2
_MOST_DISORDER_SECONDS = 2.0  # several interfaces' buffers are written in turn
_ETHERNET = 1
# By link type: the length of its header, and where that has an Ethernet type, if it has one.
_LINKS: dict[int, tuple[int, int | None]] = {
    _ETHERNET: (ETHERNET_BYTES, 12),
    113: (16, 14),  # Linux cooked
    276: (20, 0),  # Linux cooked, second version
    **dict.fromkeys((12, 14, 101, 228, 229), (0, None)),  # raw IP
    **dict.fromkeys((0, 108), (4, None)),  # BSD loopback
}

logging.getLogger("scapy").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Packets:
    time: Floats  # seconds since 1970
    size: Ints  # on the wire, had the link been Ethernet
    ethertype: Ints
    is_broadcast: Bools
    captured: Ints  # how many of the octets are not padding
    octets: Octets  # the start of that, padded with zeros

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, chosen: Any) -> Packets:
        return Packets(*(column[chosen] for column in vars(self).values()))


def joined(parts: list[Packets]) -> Packets:
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return Packets(*(np.concatenate(each) for each in columns))


class CaptureFile:
    def __init__(
        self, path: Path | str, kept_bytes: int = KEPT_BYTES, progress: Progress = quietly
    ) -> None:
        self.path, self._kept_bytes, self._progress = Path(path), kept_bytes, progress
        self.count, self._latest = 0, 0.0

    def __iter__(self) -> Iterator[Packets]:
        self.count, self._latest = 0, 0.0
        try:
            with closing(RawPcapReader(str(self.path))) as reader:
                for records in read_records(reader):
                    yield self._packets(records)
                    self.count += len(records.time)
                    if self.count % _PACKETS_PER_REPORT < len(records.time) < self.count:
                        self._progress(f"{self.path}: {self.count:,} packets")
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise UserError(f"cannot read {self.path}: {cause}") from error
        except (Damaged, struct.error, IndexError) as error:
            raise UserError(f"{self.path} is damaged after packet {self.count}") from error
        except Scapy_Exception as error:
            raise UserError(f"{self.path} is not a pcap or pcapng capture") from error

    def _packets(self, records: Records) -> Packets:
        self._check_order(records.time)
        link = cut_to(windows(records.data, records.start, _MOST_LINK_BYTES), records.captured)
        start, ethertype = self._links(records.link, link)
        is_readable = (ethertype == IPV4) | (ethertype == IPV6) | (ethertype == ARP)
        captured = np.minimum(records.captured - start, self._kept_bytes) * is_readable
        return Packets(
            time=records.time,
            size=records.size - start + ETHERNET_BYTES,
            ethertype=ethertype,
            is_broadcast=(records.link == _ETHERNET) & (number_at(link, 0, 6) == 2**48 - 1),
            captured=captured,
            octets=cut_to(windows(records.data, records.start + start, self._kept_bytes), captured),
        )

    def _check_order(self, time: Floats) -> None:
        latest = np.maximum.accumulate(np.maximum(time, self._latest))
        if (is_early := time < latest - _MOST_DISORDER_SECONDS).any():
            raise UserError(
                f"{self.path} goes back in time at packet {self.count + is_early.argmax() + 1}: "
                "sort it first, as reordercap does"
            )
        self._latest = float(latest[-1])

    def _links(self, link: Any, octets: Octets) -> tuple[Ints, Ints]:
        """Where each packet's link header ends, and the Ethernet type of what follows."""
        start, ethertype = np.zeros((2, len(link)), np.int64)
        for kind in np.flatnonzero(np.bincount(link)).tolist():
            if kind not in _LINKS:
                raise UserError(
                    f"{self.path} has link type {kind}: only Ethernet, Linux cooked, loopback "
                    "and raw IP can be read"
                )
            (length, type_at), mine = _LINKS[kind], link == kind
            by_version = np.where(octets[:, length] >> 4 == 6, IPV6, IPV4)
            start[mine] = length
            ethertype[mine] = (by_version if type_at is None else number_at(octets, type_at, 2))[
                mine
            ]
        for _ in range(_MOST_TAGS):
            tagged = np.flatnonzero(np.isin(ethertype, VLAN_TAGS))
            ethertype[tagged] = number_at(slices(octets[tagged], start[tagged], 4), 2, 2)
            start[tagged] += 4
        return start, ethertype
