"""A capture file's packet records, a batch at a time, whether or not the file is compressed."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np

from sdn_guard.captures.formats import (
    FILE_HEADER_BYTES,
    LONGEST_BLOCK,
    Damaged,
    Records,
    Section,
    section_at,
)
from sdn_guard.core.arrays import Ints
from sdn_guard.core.network.fields import Octets
from sdn_guard.errors import UserError

_BATCH_BYTES = 8 << 20
_GUESSED_BYTES = 1 << 20  # at one time
_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,  # pzstd begins with a frame to be skipped
    b"\xfd7zXZ": lzma.open,
    b"BZh": bz2.open,
}


class RecordFile:
    """`count` and `is_cut_off` tell of what has been read so far."""

    def __init__(self, path: Path) -> None:
        self.path, self.count, self.is_cut_off = path, 0, False

    def __iter__(self) -> Iterator[Records]:
        try:
            with ExitStack() as stack:
                file = stack.enter_context(self.path.open("rb"))
                head = file.peek()
                opener = next((o for magic, o in _OPENERS.items() if head.startswith(magic)), None)
                yield from self._batches(stack.enter_context(opener(file)) if opener else file)
        except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            cause = getattr(error, "strerror", None) or error
            raise UserError(f"cannot read {self.path}: {cause}") from error

    def _batches(self, file: BufferedIOBase) -> Iterator[Records]:
        # One buffer serves every batch, with room for the part of a record that the last one left.
        data, rest = np.zeros(_BATCH_BYTES + LONGEST_BLOCK, np.uint8), 0
        section: Section | None = None
        while count := self._fill(file, data[rest : rest + _BATCH_BYTES]):
            at, end = 0, rest + count
            while True:
                if section:
                    records, at = self._read(section, data, at, end)
                    if len(records.time):
                        self.count += len(records.time)
                        yield records
                following = section_at(data[at:end])
                if not following or at + following.header_bytes > end:
                    break
                section, at = following, at + following.header_bytes
            if section is None:
                break
            rest = end - at
            data[:rest] = data[at:end]
        if section is None:
            raise self._no_capture()
        self.is_cut_off |= rest > 0

    def _read(self, section: Section, data: Octets, at: int, end: int) -> tuple[Records, int]:
        """The section's whole records between `at` and `end`, and where the last one ends."""
        starts, at = _walk(section, data[:end], at)
        try:
            records = section.records(data, starts)
            if end - at >= FILE_HEADER_BYTES and section.is_damaged_at(data[at:end]):
                raise Damaged(len(records.time))
        except Damaged as error:
            last = self.count + error.packets_before
            raise UserError(f"{self.path} is damaged after packet {last}") from error
        return records, at

    def _fill(self, file: BufferedIOBase, space: Octets) -> int:
        filled = 0
        try:
            # One read at a time, since a read that meets a cut-off end returns nothing at all.
            while filled < len(space) and (count := file.readinto1(space[filled:].data)):
                filled += count
        except EOFError:
            self.is_cut_off = True
        return filled

    def _no_capture(self) -> UserError:
        if self.is_cut_off:
            return UserError(f"{self.path} is cut off before its first packet")
        return UserError(f"{self.path} is not a pcap or pcapng capture")


def _walk(section: Section, data: Octets, at: int) -> tuple[Ints, int]:
    """Where each whole record starts, and where the last one ends.

    Only a record's length says where the next one starts, and a Python loop over them all would
    be the slowest part of a scan. So the section guesses at many starts at once. A guess is
    believed only if the record before it ends there, and the loop steps over what was not guessed.
    """
    runs: list[Any] = [np.zeros(0, np.int64)]
    while section.length_at(data, at):
        horizon = min(at + _GUESSED_BYTES, len(data))
        starts, lengths = section.guess(data, at, horizon)
        is_whole = starts + lengths <= len(data)
        starts, ends = starts[is_whole], (starts + lengths)[is_whole]
        last_of_runs = np.flatnonzero(ends != np.append(starts[1:], -1))
        stepped: list[int] = []
        while at < horizon and (length := section.length_at(data, at)):
            first = starts.searchsorted(at)
            if first < len(starts) and starts[first] == at:
                last = last_of_runs[last_of_runs.searchsorted(first)]
                runs += np.array(stepped, np.int64), starts[first : last + 1]
                stepped, at = [], int(ends[last])
            else:
                stepped.append(at)
                at += length
        runs.append(np.array(stepped, np.int64))
    return np.concatenate(runs), at
