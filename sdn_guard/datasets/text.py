"""A file's text, whether it is plain or compressed."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from compression import zstd
from pathlib import Path
from typing import IO, Any

from sdn_guard.errors import UserError

MAX_LINE_CHARACTERS = 1 << 20
DAMAGE = (OSError, EOFError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, zstd.ZstdError)


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise UserError(f"{path} holds {len(names)} files: unpack it, and name those to read")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zip": _only_member,
}


def open_text(path: Path) -> IO[str]:
    r"""A byte that is not UTF-8 is spelt out, as in `\x96`, so that unlike words stay unlike."""
    opener = _OPENERS.get(path.suffix.lower())
    file = opener(path) if opener else path.open("rb")
    return io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace")


def without_marks(text: str) -> str:
    """Files that were joined have a byte-order mark at the start of each."""
    return text.replace("\ufeff", "")


class Utf8Stream(io.RawIOBase):
    """The text as bytes for Arrow. It passes through `rewrite`, some whole lines at a time."""

    def __init__(self, text: IO[str], rewrite: Callable[[str], str]) -> None:
        self._text, self._rewrite = text, rewrite
        self._waiting = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._waiting:
            if not (lines := self._text.read(len(buffer))):
                return 0
            lines += self._text.readline(MAX_LINE_CHARACTERS)
            self._waiting = memoryview(self._rewrite(without_marks(lines)).encode())
        given, self._waiting = self._waiting[: len(buffer)], self._waiting[len(buffer) :]
        buffer[: len(given)] = given
        return len(given)
