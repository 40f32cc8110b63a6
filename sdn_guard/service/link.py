"""The controller's end of the pipes to the service process."""

import io
import json
import logging
import os
import subprocess
from typing import Any

from sdn_guard.service.child import start_module, write_some

log = logging.getLogger("sdn_guard")

Message = dict[str, Any]
MAX_UNSENT_BYTES = 64 << 20
RESTART_SECONDS = 5.0
_READ_BYTES = 1 << 14  # per tick, so that requests cannot crowd out polls


class Link:
    """Starts the service, restarts it if it dies, and exchanges lines of JSON with it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = float("-inf")
        self._unsent, self._unread = bytearray(), b""

    def start_if_down(self, now: float) -> bool:
        if self._process or now - self._started_at < RESTART_SECONDS:
            return False
        self._started_at = now
        our_input, their_output = os.pipe()
        os.set_blocking(our_input, False)
        self._input = io.FileIO(our_input, "r")
        try:
            self._process, self._output = start_module("sdn_guard.service", their_output)
        except OSError as error:
            log.error("cannot start the dashboard and history: %s", error)
        os.close(their_output)
        return self._process is not None

    def send(self, **message: Any) -> None:
        self._unsent += json.dumps(message).encode() + b"\n"
        if len(self._unsent) > MAX_UNSENT_BYTES:
            self._stop("does not keep up")

    def exchange(self) -> list[Message]:
        if not self._process:
            return []
        write_some(self._output, self._unsent)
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
