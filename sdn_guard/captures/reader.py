"""Read the IP and ARP packets of a capture in batches of bounded size, and count the rest."""

from collections import Counter as Tally
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from sdn_guard.captures.clock import Clock
from sdn_guard.captures.copies import Copies
from sdn_guard.captures.formats import Records
from sdn_guard.captures.packets import Packets
from sdn_guard.captures.records import RecordFile
from sdn_guard.captures.unwrapping import unwrap
from sdn_guard.core.arrays import Ints
from sdn_guard.core.network.fields import cut_to, windows
from sdn_guard.core.network.headers import ETHERNET_BYTES
from sdn_guard.errors import UserError
from sdn_guard.output.text import Progress, quietly

_PACKETS_PER_REPORT = 2_000_000
KEPT_BYTES = 128  # enough for an ICMPv6 error and the headers that it quotes
# Past the year 2242, a float is too coarse for microseconds.
_LATEST_TIME = 2.0**33
COPY, NO_TIME = "copy of a packet seen elsewhere", "no valid time"


class CaptureFile:
    """Can be read once. Its attributes tell of what has been read so far."""

    def __init__(self, path: Path | str, progress: Progress = quietly) -> None:
        self.path, self._progress = Path(path), progress
        self.file, self.clock = RecordFile(self.path), Clock()
        self.unread: Tally[str] = Tally()  # packets, by reason

    def __iter__(self) -> Iterator[Packets]:
        return self.read(KEPT_BYTES)

    def read(self, kept_bytes: int) -> Iterator[Packets]:
        """Batches that hold so many bytes of each packet."""
        copies, has_packets = Copies(), False
        for records in self.file:
            if self.file.count % _PACKETS_PER_REPORT < len(records.time) < self.file.count:
                self._progress(f"{self.path}: {self.file.count:,} packets")
            if not (has_time := np.abs(records.time) < _LATEST_TIME).all():
                self.unread[NO_TIME] += int((~has_time).sum())
                records = Records(records.data, *(column[has_time] for column in records[1:]))
                if not has_time.any():
                    continue
            packets, vantage = self._packets(records, kept_bytes)
            if len(packets) and (is_copy := copies.among(packets, vantage)).any():
                self.unread += Tally({COPY: int((is_copy & ~packets.is_tunnel).sum())})
                packets = packets[~is_copy]
            if len(packets):
                has_packets = True
                yield packets
        if self.unread and not has_packets:
            raise UserError(f"{self.path} has no packet that can be read: {listed(self.unread)}")

    def _packets(self, records: Records, kept_bytes: int) -> tuple[Packets, Ints]:
        """The packets in these records, and the vantage of each."""
        time = self.clock.times(records.time)
        (frame, offset, ethertype, is_broadcast, vantage), unread = unwrap(records)
        self.unread += unread
        captured = np.minimum(records.captured[frame] - offset, kept_bytes)
        octets = windows(records.data, records.start[frame] + offset, kept_bytes)
        packets = Packets(
            time=time[frame],
            stamp=records.time[frame],
            size=np.maximum(records.size, records.captured)[frame] - offset + ETHERNET_BYTES,
            ethertype=ethertype,
            is_broadcast=is_broadcast,
            is_tunnel=np.diff(frame, append=-1) == 0,
            captured=captured,
            octets=cut_to(octets, captured),
        )
        return packets, vantage


def listed(by_reason: Mapping[str, int]) -> str:
    """Such as `encrypted Wi-Fi: 1,200; neither IP nor ARP: 3`."""
    return "; ".join(f"{reason}: {count:,}" for reason, count in Tally(by_reason).most_common())
