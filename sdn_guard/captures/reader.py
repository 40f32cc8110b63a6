"""Read a pcap or pcapng file, told by its content, in batches of bounded size."""

import logging
import struct
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from scapy.error import Scapy_Exception
from scapy.utils import RawPcapNgReader, RawPcapReader

from sdn_guard.errors import UserError
from sdn_guard.features.fields import Octets, number_at, slices
from sdn_guard.features.readings import Bools, Floats, Ints
from sdn_guard.network.headers import ARP, ETHERNET_BYTES, IPV4, IPV6, VLAN_TAGS
from sdn_guard.outputs import Progress, quietly

BATCH_PACKETS = 1 << 14
KEPT_BYTES = 128  # enough for an ICMPv6 error and the headers that it quotes
_MOST_LINK_BYTES, _MOST_TAGS = 32, 2
_LONGEST_PACKET = 1 << 20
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

    def __getitem__(self, chosen: Any) -> "Packets":
        return Packets(*(column[chosen] for column in vars(self).values()))


def joined(parts: list[Packets]) -> Packets:
    return Packets(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))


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
                while records := list(islice(reader, BATCH_PACKETS)):
                    yield self._batch(reader, records)
                    self.count += len(records)
                    if len(records) < BATCH_PACKETS:
                        break
                    if not self.count % (64 * BATCH_PACKETS):
                        self._progress(f"{self.path}: {self.count:,} packets")
                # Scapy takes a block that it cannot read for the end of the file.
                if reader.f.read(1):
                    raise UserError(f"{self.path} is damaged after packet {self.count}")
        except (OSError, EOFError, zlib.error) as error:
            raise UserError(
                f"cannot read {self.path}: {getattr(error, 'strerror', None) or error}"
            ) from error
        except (Scapy_Exception, struct.error, IndexError) as error:
            what = (
                f"is damaged after packet {self.count}"
                if self.count
                else "is not a pcap or pcapng capture"
            )
            raise UserError(f"{self.path} {what}") from error

    def _batch(self, reader: Any, records: list[Any]) -> Packets:
        frames, facts = zip(*records, strict=True)
        if isinstance(reader, RawPcapNgReader):
            link, per_second, high, low, size = np.array([each[:5] for each in facts], float).T
            if np.isnan(high).any():
                raise UserError(f"{self.path} has packets without a time")
            time = (high * 2**32 + low) / per_second
        else:
            columns = np.frombuffer(
                struct.pack(f"{4 * len(facts)}I", *chain.from_iterable(facts)), np.uint32
            )
            seconds, fraction, size, claimed = columns.reshape(-1, 4).T
            if (is_absurd := claimed > _LONGEST_PACKET).any():
                raise UserError(
                    f"{self.path} is damaged at packet {self.count + is_absurd.argmax() + 1}"
                )
            time = seconds + fraction / (1e9 if reader.nano else 1e6)
            link = np.full(len(time), reader.linktype & 0xFFFF)
        self._check_order(time)
        width = _MOST_LINK_BYTES + self._kept_bytes
        octets = np.array(frames, f"S{width}").view(np.uint8).reshape(-1, width)
        start, ethertype = self._links(link, octets)
        return Packets(
            time=time,
            size=size.astype(np.int64) - start + ETHERNET_BYTES,
            ethertype=ethertype,
            is_broadcast=(link == _ETHERNET) & (number_at(octets, 0, 6) == 2**48 - 1),
            captured=np.minimum(np.fromiter(map(len, frames), np.int64) - start, self._kept_bytes),
            octets=slices(
                octets,
                np.where(np.isin(ethertype, (IPV4, IPV6, ARP)), start, width),
                self._kept_bytes,
            ),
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
        for kind in map(int, np.unique(link)):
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
