"""The controller's end of the pipes to the service process."""

import io
import json
import logging
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

log = logging.getLogger("sdn_guard")

Message = dict[str, Any]
MAX_UNSENT_BYTES = 64 << 20
RESTART_SECONDS = 5.0
_READ_BYTES = 1 << 14  # per tick, so that orders cannot crowd out polls


class Link:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = float("-inf")
        self._unsent, self._unread = bytearray(), b""

    def start_if_down(self, now: float) -> bool:
        if self._process or now - self._started_at < RESTART_SECONDS:
            return False
        self._started_at = now
        (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
        for end in (our_input, our_output):
            os.set_blocking(end, False)
        # FileIO, since eventlet makes os.read and os.write wait.
        self._input, self._output = io.FileIO(our_input, "r"), io.FileIO(our_output, "w")
        try:
            # The service ends when its input does, however the controller ended.
            self._process = subprocess.Popen(
                [sys.executable, "-m", "sdn_guard.service"],
                stdin=their_input,
                stdout=their_output,
                cwd=os.path.dirname(os.path.dirname(os.path.dirname(__file__))),
                start_new_session=True,
            )
        except OSError as error:
            log.error("cannot start the dashboard and history: %s", error)
        os.close(their_input)
        os.close(their_output)
        return self._process is not None

    def send(self, **message: Any) -> None:
        self._unsent += json.dumps(message).encode() + b"\n"
        if len(self._unsent) > MAX_UNSENT_BYTES:
            self._stop("does not keep up")

    def exchange(self) -> list[Message]:
        if not self._process:
            return []
        with suppress(BrokenPipeError):
            while self._unsent and (written := self._output.write(self._unsent[: 1 << 16])):
                del self._unsent[:written]
        data = self._input.read(_READ_BYTES)
        if data == b"":
            self._stop("has ended")
            return []
        *lines, self._unread = (self._unread + (data or b"")).split(b"\n")
        return list(map(json.loads, lines))

    def _stop(self, why: str) -> None:
        self._unsent.clear()
        self._unread = b""
        if self._process:
            log.error("the dashboard's process %s: restarting it. Protection goes on", why)
            self._process.kill()
            self._process.wait()
            self._input.close()
            self._output.close()
            self._process = None
