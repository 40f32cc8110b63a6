"""What the controller would have blocked in a capture."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sdn_guard.captures.matching import sort_packets
from sdn_guard.captures.reader import CaptureFile, Packets, joined
from sdn_guard.captures.tap import PORT, Tap
from sdn_guard.core.guard import Listeners
from sdn_guard.core.mitigation.blocks import Block
from sdn_guard.core.mitigation.records import record_of
from sdn_guard.detectors.model import Model
from sdn_guard.detectors.model_file import load_live_model
from sdn_guard.output.text import Progress, quietly
from sdn_guard.settings import Settings

MAX_BLOCKS = 10_000
# A capture may end before a flood in it can be confirmed. So its last moments are shown to the
# detector again and again, and a block that only this brings about is `suspected`.
TAIL_SECONDS, TAIL_PACKETS, ENCORE_SECONDS = 0.5, 1 << 15, 1.5
# A handful of packets in a millisecond is no flood, however often it is repeated.
SHORTEST_TAIL_SECONDS = 0.25
_REPORTED = (
    "action",
    "source",
    "victim",
    "attack",
    "kind",
    "drops",
    "reason",
    "conditions",
    "packet_rate",
)


def scan(
    path: Path | str,
    model: Model | None = None,
    settings: Settings | None = None,
    progress: Progress = quietly,
) -> dict[str, Any]:
    settings, capture = settings or Settings(), CaptureFile(path, progress=progress)
    model = model or load_live_model(settings.model, settings.services, settings.categories)
    blocks: dict[int, dict[str, Any]] = {}
    state, began, ended, unlisted = "confirmed", None, 0.0, 0

    def note(event: str, block: Block, cause: str) -> None:
        nonlocal unlisted
        if event == "lapsed" and "wider rule" in cause:
            blocks.pop(block.serial, None)
        elif event == "observed" and len(blocks) >= MAX_BLOCKS:
            unlisted += 1
        elif event == "observed":
            time = min(block.since, ended)
            when = {
                "state": state,
                "time": round(time, 3),
                "seconds": round(time - (began or 0), 3),
            }
            blocks[block.serial] = when | _reported(block)
        elif not event and block.serial in blocks:  # the limit has become a drop
            blocks[block.serial] |= _reported(block)

    tap = Tap(model, settings, Listeners(on_block=note))
    tail: list[Packets] = []
    for packets in capture:
        began = float(packets.time[0]) if began is None else began
        ended = max(ended, float(packets.time.max()))
        tap.pass_through(sort_packets(packets))
        tail = [*tail[-1:], packets]
    if tail and not np.isnan(tap.now):
        state = "suspected"
        _encore(tap, joined(tail)[-TAIL_PACKETS:], ended)
    confirmed = {block["victim"] for block in blocks.values() if block["state"] == "confirmed"}
    return {
        "packets": capture.count,
        "seconds": round(ended - (began or ended), 3),
        "blocks": [
            b for b in blocks.values() if b["state"] == "confirmed" or b["victim"] not in confirmed
        ],
        "blocks_not_listed": unlisted,
    }


def _reported(block: Block) -> dict[str, Any]:
    record = record_of(block)
    record["reason"] = record["reason"].replace(f" at {PORT}", "")  # there is no such port
    return {key: record[key] for key in _REPORTED}


def _encore(tap: Tap, tail: Packets, ended: float) -> None:
    tail = tail[tail.time >= ended - TAIL_SECONDS]
    if not len(tail):
        return
    span = max(ended - float(tail.time.min()), 1e-6)
    period = max(span, SHORTEST_TAIL_SECONDS)
    found = sort_packets(tail)
    offsets = (found.packets.time - (ended - span)) * (period / span)
    for start in np.arange(ended, ended + ENCORE_SECONDS, period).tolist():
        tap.pass_through(replace(found, packets=replace(found.packets, time=start + offsets)))
