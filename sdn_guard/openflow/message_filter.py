"""Stands in for a connection's socket, so that the framework reads only what we leave for it.

The framework makes two system calls, an object and an event for each message. This reads many
messages at once, and hands them over as bytes.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any

HEADER_BYTES = 8
_READ_BYTES = 1 << 16
# After a read that took us this long to deal with, the next takes in all that has piled up. Only
# packet-ins that have been read can be shed, and the replies wait behind them.
_BEHIND_SECONDS, _BACKLOG_BYTES = 0.1, 1 << 22
_TURN_SECONDS = 0.002

# Takes some messages from the left. It stops at one for the framework, and returns that.
Take = Callable[[deque[bytes]], bytes | None]


class MessageFilter:
    """Splits the stream into messages, and offers them to `take` before the framework."""

    def __init__(self, socket: Any, take: Take, give_way: Callable[[], None]) -> None:
        self._socket, self._take, self._give_way = socket, take, give_way
        self._messages: deque[bytes] = deque()
        self._partial = b""
        self._worked = 0.0  # seconds, since it last gave way
        self._read_at = math.inf

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)

    def recv(self, _: int) -> bytes:
        """One whole message, or nothing once the peer has gone."""
        while True:
            if self._worked > _TURN_SECONDS:  # a green thread with data to read never yields
                self._worked = 0.0
                self._give_way()
            if self._messages:
                began, left = time.monotonic(), self._take(self._messages)
                self._worked += time.monotonic() - began
                if left:
                    return left
            elif chunk := self._read():
                self._split(self._partial + chunk)
            else:
                return b""

    def _read(self) -> bytes:
        is_behind = time.monotonic() - self._read_at > _BEHIND_SECONDS
        chunk: bytes = self._socket.recv(_BACKLOG_BYTES if is_behind else _READ_BYTES)
        self._read_at = time.monotonic()
        return chunk

    def _split(self, data: bytes) -> None:
        start, size = 0, len(data)
        while size - start >= HEADER_BYTES:
            end = start + max(data[start + 2] << 8 | data[start + 3], HEADER_BYTES)
            if end > size:
                break
            self._messages.append(data[start:end])
            start = end
        self._partial = data[start:]
