"""The blocks in force: announced once the switch confirms them, renewed while they are needed."""

import itertools
import logging
import math
from dataclasses import dataclass

from sdn_guard.commands import Command, DropSource
from sdn_guard.identities import Source
from sdn_guard.response.judge import Conviction
from sdn_guard.settings import Settings

log = logging.getLogger(__name__)

MAX_BLOCKS = 65_536
SERIAL_BITS = 31


@dataclass
class Block:
    conviction: Conviction
    serial: int
    since: float
    until: float
    confirmed: bool = False
    refused: bool = False


class Blocks:
    def __init__(self, settings: Settings) -> None:
        self._seconds = settings.block_seconds
        self._enforce = settings.mode == "block"
        self._blocks: dict[Source, Block] = {}
        self._by_serial: dict[int, Block] = {}
        self._serials = itertools.count()

    def in_force(self, source: Source) -> Block | None:
        block = self._blocks.get(source)
        return block if block and self._enforce and not block.refused else None

    def convict(self, conviction: Conviction, now: float) -> list[Command]:
        source = conviction.flow.source
        block = self._blocks.get(source)
        if block is None:
            if len(self._blocks) >= MAX_BLOCKS:
                return []
            block = Block(conviction, next(self._serials) % 2**SERIAL_BITS, since=now, until=now)
            self._blocks[source] = self._by_serial[block.serial] = block
            if not self._enforce:
                log.warning("WOULD BLOCK %s", conviction)
        if block.until - now > self._seconds / 2:
            return []
        # Adding a rule again replaces it in one step, so a renewal leaves no gap.
        block.until, block.refused = now + self._seconds, False
        return [DropSource(source, self._seconds, block.serial)] if self._enforce else []

    def confirm(self, serial: int) -> None:
        block = self._by_serial.get(serial)
        if block and not block.confirmed and not block.refused:
            block.confirmed = True
            log.warning("BLOCKED %s", block.conviction)

    def refuse(self, serial: int, reason: str) -> Source | None:
        block = self._by_serial.get(serial)
        if block is None or block.refused:
            return None
        block.refused = True
        log.error("FAILED to block %s; the switch said %s", block.conviction, reason)
        return block.conviction.flow.source

    def restore(self, switch: int, now: float) -> list[Command]:
        """The rules that a reconnecting switch should have."""
        return [
            DropSource(source, math.ceil(block.until - now), block.serial)
            for source, block in self._blocks.items()
            if source.port.switch == switch and self._enforce and block.until > now
        ]

    def expire(self, now: float) -> None:
        for source, block in list(self._blocks.items()):
            if now >= block.until:
                del self._blocks[source], self._by_serial[block.serial]
                if block.confirmed:
                    log.info("RELEASED %s after %.0f s", source, block.until - block.since)
