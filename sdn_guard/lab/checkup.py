"""Whether this machine can run the controller and the lab. What only the lab needs is a warning."""

import os
import platform
import shutil
import socket
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sdn_guard.lab.sandbox import SEARCH_PATH

_TESTED_PYTHON = (3, 15)
_PORTS = {
    6653: ("OpenFlow port", "give the controller --ofp-tcp-listen-port"),
    8470: ("HTTP port", "change the http setting"),
}
_PROGRAMS = {
    "Open vSwitch": ("ovs-vswitchd", "openvswitch-switch"),
    "Mininet": ("mn", "mininet"),
    "tcpdump": ("tcpdump", "tcpdump"),
    "ethtool": ("ethtool", "ethtool"),
}


class Check(NamedTuple):
    name: str
    verdict: str  # ok, warning or FAILED
    found: str
    fix: str | None


def _check(name: str, is_well: bool, found: str, fix: str, otherwise: str = "warning") -> Check:
    return Check(name, "ok" if is_well else otherwise, found, None if is_well else fix)


def _run(*command: str) -> tuple[bool, str]:
    """Whether it worked, and the first line of its answer or the last of its complaint."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    lines = (done.stdout + done.stderr).strip().splitlines() or [""]
    return not done.returncode, lines[-1 if done.returncode else 0]


def program_versions() -> dict[str, str]:
    """Of the programs that make a lab's network."""
    versions = {}
    for name in ("Open vSwitch", "Mininet"):
        program, _ = _PROGRAMS[name]
        works, said = _run(shutil.which(program, path=SEARCH_PATH) or program, "--version")
        versions[name] = said.rpartition(" ")[2] if works else "unknown"
    return versions


def examine() -> Iterator[Check]:
    is_tested = sys.version_info[:2] == _TESTED_PYTHON
    yield _check("Python", is_tested, platform.python_version(), "Use Python 3.15.")

    reinstall = "Run `make setup`, or `pip install --force-reinstall .` in the checkout."
    probe = "from sdn_guard.openflow.framework import TITLE; print(TITLE)"
    yield _check("Framework", *_run(sys.executable, "-Wignore", "-c", probe), reinstall, "FAILED")
    script = Path(sysconfig.get_path("scripts"), "ryu-manager")
    is_ours = script.is_file() and b"sdn_guard" in script.read_bytes()
    found = f"{script} is {'ours' if is_ours else 'missing, or Ryu has overwritten it'}"
    yield _check("ryu-manager", is_ours, found, f"Use `sdn-guard run`. Or: {reinstall}")

    for name, (program, package) in _PROGRAMS.items():
        path = shutil.which(program, path=SEARCH_PATH)
        works, found = _run(path, "--version") if path else (False, "not installed")
        yield _check(name, works, found, f"The lab needs it: sudo apt install {package}")

    if os.geteuid():
        yield _check(
            "Privileges", False, "not root", "The controller needs none. Run labs with sudo."
        )
    else:
        works, said = _run("unshare", "--net", "--mount", "--pid", "--fork", "true")
        fix = "Labs need CAP_SYS_ADMIN and CAP_NET_ADMIN: run the container with --privileged."
        yield _check("Privileges", works, said or "root, and may make namespaces", fix)

    for port, (name, other_way) in _PORTS.items():
        try:
            socket.create_server(("127.0.0.1", port)).close()
            yield _check(name, True, f"{port} is free", "")
        except OSError:
            fix = f"Fine if that is sdn_guard. Else see `ss -tlnp sport = :{port}`, or {other_way}."
            yield _check(name, False, f"{port} is in use", fix)
