"""How the API's answers grow with the number of blocks and events."""

import json
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.lone_service import running
from benchmarks.results import Result
from sdn_guard.lab.sandbox import wait_for

SIZES = 10, 2000, 20_000  # the middle one is a full switch
PATHS = (
    "/api/v1/status",
    "/api/v1/blocks?limit=50",
    "/api/v1/blocks",
    "/api/v1/blocks?limit=50&search=10.1.0.1",
    "/api/v1/events",
    "/api/v1/events?address=10.1.0.1",
    "/metrics",
)


def run() -> Iterator[Result]:
    for path, (small, usual, large) in zip(
        PATHS, zip(*map(_seconds, SIZES), strict=True), strict=True
    ):
        yield Result(
            f"GET {path} with {', '.join(f'{size:,}' for size in SIZES)} blocks",
            f"{small * 1000:.1f}, {usual * 1000:.1f} and {large * 1000:.1f} ms",
            "ten times the blocks in 15 times as long",
            large <= 15 * usual,
        )


def _seconds(blocks: int) -> list[float]:
    with TemporaryDirectory() as folder, running(Path(folder)) as service:
        service.tell_of_blocks(blocks, "a reason")

        def is_stored() -> bool:
            events = json.loads(service.ask("/api/v1/events?limit=1")[1])["events"]
            return bool(events) and events[0]["id"] == blocks

        wait_for(is_stored, "the history")
        assert all(service.ask(path)[0] == 200 for path in PATHS)
        return [median(timeit.repeat(partial(service.ask, p), number=1, repeat=9)) for p in PATHS]
