"""A file's text, whether it is plain or compressed."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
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


def whole_rows(text: IO[str], size: int, quote: str | None) -> Iterator[str]:
    """Pieces of about this size. Each ends at a line's end, and outside quotation marks."""
    while piece := text.read(size):
        lines, added = [piece + text.readline(MAX_LINE_CHARACTERS)], 0
        marks = lines[0].count(quote) if quote and quote in lines[0] else 0
        # A mark may also stand alone, as in 19", so the search for its partner is limited.
        while quote and marks % 2 and added < MAX_LINE_CHARACTERS:
            if not (line := text.readline(MAX_LINE_CHARACTERS)):
                break
            lines.append(line)
            marks, added = marks + line.count(quote), added + len(line)
        yield without_marks("".join(lines))
