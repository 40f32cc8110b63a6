"""What a process, and every process under it, uses."""

import os
from contextlib import suppress
from pathlib import Path

_CPU_TICKS, _RESIDENT_PAGES = slice(11, 15), 21  # in /proc/PID/stat, after the name


def cpu_seconds(pid: int) -> float:
    ticks = sum(int(field) for fields in _family(pid) for field in fields[_CPU_TICKS])
    return ticks / os.sysconf("SC_CLK_TCK")


def resident_bytes(pid: int) -> int:
    return sum(int(fields[_RESIDENT_PAGES]) for fields in _family(pid)) * os.sysconf("SC_PAGESIZE")


def _family(pid: int) -> list[list[str]]:
    found, pids = [], [str(pid)]
    while pids:
        process = Path("/proc", pids.pop())
        with suppress(OSError):  # it has just ended
            found.append((process / "stat").read_text().rpartition(")")[2].split())
            for children in process.glob("task/*/children"):
                pids += children.read_text().split()
    return found
