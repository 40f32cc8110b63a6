"""Run the controller in a sandbox, and read its log."""

import os
import re
import signal
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sdn_guard.errors import UserError
from sdn_guard.lab.sandbox import SCRATCH, Arguments, Sandbox, child_of, wait_for
from sdn_guard.lab.usage import cpu_seconds

OUR_COMMAND = (sys.executable, "-m", "sdn_guard.openflow.launcher", "sdn_guard.app")


class LoggedBlock(NamedTuple):
    address: str  # or a name, such as "untracked sources"
    port: tuple[int, int]
    line: str


def logged_blocks(log: str, words: str = "BLOCKED") -> list[LoggedBlock]:
    return [
        LoggedBlock(found[1], (int(found[2]), int(found[3])), found[0])
        for found in re.finditer(rf"(?:{words}) (.+?) at switch (\d+) port (\d+).*", log)
    ]


class Controller:
    def __init__(
        self,
        sandbox: Sandbox,
        settings: Mapping[str, object] | None = None,
        command: Arguments = OUR_COMMAND,
        env: Mapping[str, str] | None = None,
        cwd: Path = Path(),
    ) -> None:
        self._sandbox = sandbox
        stem = SCRATCH / f"controller-{uuid.uuid4().hex}"
        self._config = sandbox.outside_path(stem)
        if settings:
            self._configure(settings)
            command = [*command, "--config-file", stem]
        self._log = sandbox.outside_path(stem.with_suffix(".log"))
        with self._log.open("w") as output:
            self.process = sandbox.start(command, env, stdout=output, cwd=cwd.resolve())

    def _configure(self, settings: Mapping[str, object]) -> None:
        lines = ["[sdn_guard]", *(f"{key} = {value}" for key, value in settings.items())]
        self._config.write_text("\n".join(lines))

    def reload(self, settings: Mapping[str, object]) -> None:
        self._configure(settings)
        os.kill(child_of(self.process.pid), signal.SIGHUP)

    def log(self) -> str:
        return self._log.read_text()

    def check_running(self) -> None:
        if self.process.poll() is not None:
            raise UserError(f"the controller stopped:\n{self.log().strip()}")

    def wait_for(self, pattern: str, seconds: float = 60) -> re.Match[str]:
        def find() -> re.Match[str] | None:
            self.check_running()
            return re.search(pattern, self.log())

        return wait_for(find, f"the controller to log {pattern!r}", seconds)

    def wait_until_ready(self) -> Controller:
        self.wait_for("is ready", 300)  # the emulator may take minutes
        return self

    def wait_until_listening(self) -> Controller:
        def listeners() -> str:
            self.check_running()
            return self._sandbox.run("ss", "-Htln", "sport = :6653 or sport = :6633")

        wait_for(listeners, "the controller to listen on port 6653 or 6633")
        return self

    def blocks(self) -> list[LoggedBlock]:
        return logged_blocks(self.log())

    def cpu_seconds(self) -> float:
        """Of the controller and every process under it."""
        return cpu_seconds(self.process.pid)

    def stop(self, how: signal.Signals = signal.SIGINT) -> int:
        os.kill(child_of(self.process.pid), how)
        return self.process.wait(30)
