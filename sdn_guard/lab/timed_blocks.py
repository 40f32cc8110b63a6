"""The life of each block, read from sdn_guard's log, and blocks that are alike put together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sdn_guard.lab.names import Names, listed

_ACTIONS = {"LIMITED": "limit", "BLOCKED": "drop", "METERED": "meter"}
_WHO = r"(?P<source>.+?) at switch (?P<switch>\d+) port (?P<port>\d+)"
_STEP = re.compile(
    rf"(?P<word>{'|'.join(_ACTIONS)}) {_WHO}: (?P<reason>.*); \w+ (?P<packets>.+) for \d+ s"
)
_END = re.compile(rf'RELEASED {_WHO} \((?P<packets>.+?)\) (?P<why>[^"]*)')
_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:,.+]+")  # of either log format
_DESTINATION = re.compile(r"(?<= to )\S+")


@dataclass
class TimedBlock:
    """Times are seconds into the run."""

    source: str  # an address, or "untracked sources"
    switch: int
    port: int
    packets: str  # which of the source's it stops
    reason: str = ""
    began: dict[str, float] = field(default_factory=dict)  # by action: limit, drop or meter
    ended: float | None = None  # None if it outlasted the run
    why_ended: str | None = None


def timed_blocks(log: str, began: float) -> list[TimedBlock]:
    blocks: list[TimedBlock] = []
    in_force: dict[tuple[str, int, int, str], TimedBlock] = {}
    for line in log.splitlines():
        found, stamp = _STEP.search(line) or _END.search(line), _TIME.search(line)
        if not (found and stamp):
            continue
        seconds = round(datetime.fromisoformat(stamp[0]).timestamp() - began, 3)
        rule = found["source"], int(found["switch"]), int(found["port"]), found["packets"]
        if found.re is _STEP:
            if rule not in in_force:
                in_force[rule] = TimedBlock(*rule)
                blocks.append(in_force[rule])
            in_force[rule].began.setdefault(_ACTIONS[found["word"]], seconds)
            in_force[rule].reason = found["reason"]
        elif block := in_force.pop(rule, None):
            block.ended, block.why_ended = seconds, found["why"]
    return blocks


@dataclass(frozen=True)
class LikeBlocks:
    """Blocks that differ only in their hosts and times."""

    sender: str
    packets: str
    by_run: list[list[TimedBlock]]

    @property
    def blocks(self) -> list[TimedBlock]:
        return [*blocks for blocks in self.by_run]


def like_blocks(runs: Sequence[Sequence[TimedBlock]], names: Names) -> list[LikeBlocks]:
    groups: dict[tuple[object, ...], list[list[TimedBlock]]] = {}
    for number, blocks in enumerate(runs):
        for block in blocks:
            sender = names.sender(block.source, (block.switch, block.port))
            packets = _DESTINATION.sub("", block.packets)
            likeness = sender.host, sender.wording, packets, *block.began
            if likeness not in groups:
                groups[likeness] = [[] for _ in runs]
            groups[likeness][number].append(block)
    return [_together(by_run, names) for by_run in groups.values()]


def _together(by_run: list[list[TimedBlock]], names: Names) -> LikeBlocks:
    blocks = [*each for each in by_run]
    first = blocks[0]
    sources = listed(names.of(block.source) for block in blocks)
    destinations = listed(names.of(d) for b in blocks for d in _DESTINATION.findall(b.packets))
    sender = names.sender(first.source, (first.switch, first.port))._replace(source=sources)
    return LikeBlocks(str(sender), _DESTINATION.sub(destinations, first.packets), by_run)
