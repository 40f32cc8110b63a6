"""A sealed place for a lab: its own network, mounts and processes, and a private Open vSwitch.

The sandbox's first process reads a pipe from us. However we end, even by `kill -9`, that pipe
closes, the process exits, and the kernel destroys everything else in the sandbox.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from sdn_guard.errors import UserError
from sdn_guard.lab.confinement import confined

Arguments = Sequence[str | Path | int | float]
Datapath = Literal["user", "kernel"]

# Our own scripts come last: they serve under sudo, and hide none of the system's.
SEARCH_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin:{Path(sys.executable).parent}"
_NEEDED = ("unshare", "nsenter", "ip", "ethtool", "ovs-vswitchd", "mn")
SCRATCH = Path("/run/lab")

# When mn fails it tidies up after "every Mininet on the machine". The sandbox ends its own
# processes, so the programs that mn would use for that are replaced by ones that do nothing.
_SETUP = f"""
set -e
mount -t tmpfs tmpfs /run
mount -t sysfs sysfs /sys
mkdir -p {SCRATCH}/mn-bin /run/openvswitch
for tool in killall pkill rm; do ln -s /bin/true {SCRATCH}/mn-bin/$tool; done
ip link set lo up
ovsdb-tool create /run/openvswitch/conf.db
ovsdb-server /run/openvswitch/conf.db --remote=punix:/run/openvswitch/db.sock --detach --pidfile
ovs-vsctl --no-wait init
ovs-vswitchd "$@" --detach --pidfile --log-file -vconsole:off
echo ready
cat >/dev/null
"""

_keepers: set[subprocess.Popen[str]] = set()


def wait_for[Found](find: Callable[[], Found | None], what: str, seconds: float = 60) -> Found:
    deadline = time.monotonic() + seconds
    while not (found := find()):
        if time.monotonic() > deadline:
            raise UserError(f"gave up waiting for {what} after {seconds:.0f} s")
        time.sleep(0.02)
    return found


def child_of(pid: int) -> int:
    """unshare and nsenter run their command as their only child."""
    children = Path(f"/proc/{pid}/task/{pid}/children")
    return int(wait_for(lambda: children.read_text().split(), f"process {pid} to start")[0])


class Place:
    """Somewhere to run commands: the sandbox itself, or one of its hosts."""

    def __init__(self, pid: int, datapath: Datapath, started: list[subprocess.Popen[str]]) -> None:
        self.pid, self.datapath = pid, datapath
        self._started = started
        self._files_of = pid

    def with_files_of(self, other: Place) -> Place:
        place = Place(self.pid, self.datapath, self._started)
        place._files_of = other.pid
        return place

    def outside_path(self, path: Path) -> Path:
        """How to reach one of the sandbox's private files from here."""
        return Path(f"/proc/{self._files_of}/root{path}")

    def inner_pid(self) -> int:
        """The process id by which the sandbox's own processes know this place."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("NSpid:")[2].splitlines()[0].split()[-1])

    def start(
        self, arguments: Arguments, env: Mapping[str, str] | None = None, **options: Any
    ) -> subprocess.Popen[str]:
        files = f"--mount=/proc/{self._files_of}/ns/mnt"
        enter = ["nsenter", f"--target={self.pid}", "--net", files, "--pid"]
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        process = subprocess.Popen(
            [*enter, "env", f"--chdir={options.pop('cwd', os.getcwd())}", *map(str, arguments)],
            env={**_environment(), **(env or {})},
            text=True,
            # Ctrl-C is for us: the sandbox ends as a whole.
            **{"start_new_session": True, **streams, **options},
        )
        self._started.append(process)
        return process

    def run(self, *arguments: str | Path | int | float, check: bool = True) -> str:
        process = self.start(arguments)
        output, _ = process.communicate(timeout=300)
        self._started.remove(process)
        if check and process.returncode:
            raise UserError(f"`{' '.join(map(str, arguments))}` failed: {output.strip()}")
        return output


class Sandbox(Place):
    def place(self, pid: int) -> Place:
        return Place(pid, self.datapath, self._started)

    def processes(self) -> Iterator[tuple[int, list[str]]]:
        namespace = os.readlink(f"/proc/{self.pid}/ns/pid")
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if os.readlink(entry / "ns/pid") == namespace:
                    yield int(entry.name), (entry / "cmdline").read_text().split("\0")[:-1]
            except OSError:
                continue  # it has just ended


def _environment() -> dict[str, str]:
    folders = {f"OVS_{name}DIR": "/run/openvswitch" for name in ("RUN", "DB", "LOG", "SYSCONF")}
    return {**os.environ, **folders, "PATH": SEARCH_PATH, "STATE_DIRECTORY": str(SCRATCH / "state")}


def has_kernel_datapath() -> bool:
    """Asking for it makes the kernel load Open vSwitch's module, if it has one."""
    ask = ["genl", "ctrl", "get", "name", "ovs_datapath"]
    return not subprocess.run(ask, env=_environment(), capture_output=True).returncode


def check_can_seal(datapath: Datapath = "user") -> None:
    if os.geteuid() != 0:
        raise UserError(f"a lab needs root: run it with `sudo {' '.join(sys.argv)}`")
    if missing := [tool for tool in _NEEDED if not shutil.which(tool, path=SEARCH_PATH)]:
        raise UserError(f"a lab needs {', '.join(missing)}: `make setup` installs what is missing")
    if datapath == "kernel" and not has_kernel_datapath():
        raise UserError(
            "this kernel has no Open vSwitch module, which the kernel datapath needs. To use an "
            f"emulated one, put `{sys.executable} -m sdn_guard.lab.emulator` before the command"
        )


def end_all_sandboxes() -> None:
    """For a caller that gives up on labs which other threads are running."""
    for keeper in list(_keepers):
        assert keeper.stdin
        keeper.stdin.close()


@contextmanager
def sealed(datapath: Datapath = "user", for_user_topology: bool = False) -> Iterator[Sandbox]:
    """The kernel keeps its datapaths apart by network namespace, so that one is private too."""
    check_can_seal(datapath)
    switch_options = ["--disable-system"] if datapath == "user" else []
    unshare = [*confined("network"), "unshare"] if for_user_topology else ["unshare", "--net"]
    namespaces = ["--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    started: list[subprocess.Popen[str]] = []
    with subprocess.Popen(
        [*unshare, *namespaces, "bash", "-c", _SETUP, "sandbox", *switch_options],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=_environment(),
        text=True,
        start_new_session=True,
    ) as keeper:
        assert keeper.stdin and keeper.stdout
        _keepers.add(keeper)
        try:
            said: list[str] = []
            while (line := keeper.stdout.readline()) != "ready\n":
                if not line:
                    raise UserError(f"cannot seal a lab: {''.join(said).strip()}")
                said.append(line)
            yield Sandbox(child_of(keeper.pid), datapath, started)
        finally:
            _keepers.discard(keeper)
            keeper.stdin.close()
            for process in started:
                with suppress(BrokenPipeError), process:
                    pass
