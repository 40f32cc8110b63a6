"""How soon the controller is ready and the command line answers, beside importing scikit-learn."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.results import Result
from sdn_guard.lab.controller import Controller
from sdn_guard.lab.sandbox import Arguments, Sandbox, child_of, sealed

ROUNDS = 7
SCRIPTS = Path(sys.executable).parent


def run() -> Iterator[Result]:
    with sealed() as sandbox:
        baseline = _median_seconds(sandbox, [sys.executable, "-c", "import sklearn"])
        ready = _median_seconds(sandbox, [SCRIPTS / "ryu-manager", "sdn_guard.app"], "is ready")
        Controller(sandbox).wait_for("dashboard is at")
        status, usage = (
            _median_seconds(sandbox, [SCRIPTS / "sdn-guard", word]) for word in ("status", "--help")
        )
    for what, seconds, share in (
        ("The controller is ready", ready, 1),
        ("`sdn-guard status`", status, 0.25),
        ("`sdn-guard --help`", usage, 0.25),
    ):
        yield Result(
            what,
            f"{seconds:.3f} s against {baseline:.3f} s to import scikit-learn: "
            f"{seconds / baseline:.0%}",
            f"under {share:.0%}",
            seconds < share * baseline,
        )


def _median_seconds(sandbox: Sandbox, command: Arguments, awaited: str | None = None) -> float:
    """To its end, or to the line that is `awaited`. Bytecode is cached, as when installed."""
    times, cached = [], {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": "/run/lab/compiled"}
    for _ in range(ROUNDS + 1):
        began, process = time.perf_counter(), sandbox.start(command, cached)
        assert process.stdout
        is_ready = any(awaited and awaited in line for line in process.stdout)
        times.append(time.perf_counter() - began)
        if is_ready:
            os.kill(child_of(process.pid), signal.SIGINT)
        assert process.wait(30) == 0 and is_ready == bool(awaited)
    return median(times[1:])
