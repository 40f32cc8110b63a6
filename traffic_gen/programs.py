"""Real programs as traffic. They pass the same containment check as the generator's own kinds."""

import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from traffic_gen.services import port_of
from traffic_gen.stream import MAX_COUNT, SEGMENT_BYTES, Outcome, Refused, Stream

_WRK_SCRIPT = Path(__file__).with_name("paced.lua")
_WRK_CONNECTIONS = 10
_RESTART_SECONDS = 0.1


class _Program(NamedTuple):
    command: list[object]
    success: bytes | None  # what it prints for each unit of useful work


def _wrk(stream: Stream) -> _Program:
    host = f"[{stream.targets[0]}]" if stream.is_ipv6 else stream.targets[0]
    options = ["-t1", "-c", stream.clients or _WRK_CONNECTIONS, "-d", math.ceil(stream.seconds)]
    url = f"http://{host}:{port_of(stream)}/"
    return _Program(["wrk", *options, "-s", _WRK_SCRIPT, url, "--", stream.rate], rb"\x06")


def _nmap(stream: Stream) -> _Program:
    pace = ["--min-rate", stream.rate, "--max-rate", stream.rate] if stream.rate else []
    options = ["-sT", "-Pn", "-n", "-v", *["-6"] * stream.is_ipv6, "-p", stream.port or "1-65535"]
    return _Program(["nmap", *options, *pace, *stream.targets], rb"Discovered open port")


def _ping(stream: Stream) -> _Program:
    pace = ["-i", f"{1 / stream.rate:.3f}"] if stream.rate else ["-f"]
    # With -f, an answer rubs out its request's dot.
    success = rb"bytes from" if stream.rate else rb"\x08 \x08"
    return _Program(["ping", "-n", "-c", MAX_COUNT, *pace, stream.targets[0]], success)


def _iperf3(stream: Stream) -> _Program:
    options = ["-p", port_of(stream), "-t", math.ceil(stream.seconds), "-l", 8 * SEGMENT_BYTES]
    bits = round(stream.rate * SEGMENT_BYTES * 8)
    return _Program(["iperf3", "-c", stream.targets[0], *options, "-b", bits], None)


_PROGRAMS = {"wrk": _wrk, "nmap": _nmap, "iputils-ping": _ping, "iperf3": _iperf3}


def prepare_program(stream: Stream) -> Callable[[Outcome], None]:
    program = _PROGRAMS[stream.kind](stream)
    if not shutil.which(str(program.command[0])):
        raise Refused(f"{program.command[0]} is not installed: `make setup` installs it")

    def run(outcome: Outcome) -> None:
        """Run the program for the stream's time, starting it again whenever it ends early."""
        deadline = time.monotonic() + stream.seconds
        while (left := deadline - time.monotonic()) > _RESTART_SECONDS:
            _run_once(program, left, outcome)
            time.sleep(_RESTART_SECONDS)

    return run


def _run_once(program: _Program, seconds: float, outcome: Outcome) -> None:
    # `timeout` ends the program even if this process is killed first.
    command = ["timeout", "-s", "KILL", f"{seconds:.3f}", *map(str, program.command)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        while said := os.read(process.stdout.fileno(), 1 << 16):
            if program.success and (count := len(re.findall(program.success, said))):
                outcome.answered += count
                outcome.credit(count)
