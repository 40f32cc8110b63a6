"""The blocks in force: announced once the switch confirms them, renewed while they are needed."""

import itertools
import logging
import math
import secrets
from collections import OrderedDict
from dataclasses import dataclass

from sdn_guard.commands import Command, Drop, Undrop
from sdn_guard.identities import Port, Rule, Source, is_any
from sdn_guard.settings import Settings

log = logging.getLogger(__name__)

BLOCKS_PER_PORT, BLOCKS_PER_SWITCH = 128, 2048
SERIAL_BITS = 39
RETRY_SECONDS = 0.2
# A source that returns within this time is blocked twice as long as before, up to a limit.
PROBATION_SECONDS, MOST_DOUBLINGS, MAX_OFFENDERS = 600.0, 4, 65_536


@dataclass
class Block:
    rule: Rule
    reason: str
    packet_rate: float
    serial: int
    seconds: int
    since: float
    until: float = 0.0
    sent_at: float = -math.inf
    is_confirmed: bool = False
    refusal: str | None = None  # of the latest attempt
    has_failed: bool = False


class Blocks:
    def __init__(self, settings: Settings) -> None:
        self._seconds = settings.block_seconds
        self._enforce = settings.mode == "block"
        self._blocks: dict[int, dict[Port, dict[Rule, Block]]] = {}  # by switch
        self._by_serial: dict[int, Block] = {}
        self._serials = itertools.count(secrets.randbits(SERIAL_BITS - 1))  # unlike any left over
        self._switch_budgets: dict[int, int] = {}
        self._offences: OrderedDict[Source, tuple[int, float]] = OrderedDict()

    def at(self, port: Port) -> list[Block]:
        return list(self._blocks.get(port.switch, {}).get(port, {}).values())

    def on(self, switch: int) -> list[Block]:
        return [block for port in self._blocks.get(switch, {}) for block in self.at(port)]

    def against_strangers(self) -> list[Block]:
        return [block for block in self._by_serial.values() if is_any(block.rule.source)]

    def covering(self, rule: Rule) -> Block | None:
        return next((block for block in self.at(rule.port) if block.rule.covers(rule)), None)

    def is_in_force(self, block: Block) -> bool:
        return self._enforce and block.refusal is None

    def rivals_for_room(self, port: Port) -> list[Block]:
        """Nothing while there is room for another block; else those that could give way."""
        at_port = [block for block in self.at(port) if block.refusal is None]
        if len(at_port) >= BLOCKS_PER_PORT:
            return at_port
        budget = self._switch_budgets.get(port.switch, BLOCKS_PER_SWITCH)
        if sum(map(len, self._blocks.get(port.switch, {}).values())) < budget:
            return []
        held = [block for block in self.on(port.switch) if block.refusal is None]
        return held if len(held) >= budget else []

    def open(self, rule: Rule, reason: str, packet_rate: float, now: float) -> Block:
        earlier, last = self._offences.get(Source(rule.port, rule.source), (0, -math.inf))
        doublings = min(earlier, MOST_DOUBLINGS) if now - last < PROBATION_SECONDS else 0
        seconds = min(self._seconds << doublings, 65535)
        block = Block(rule, reason, packet_rate, next(self._serials), seconds, now, until=now)
        self._blocks.setdefault(rule.port.switch, {}).setdefault(rule.port, {})[rule] = block
        self._by_serial[block.serial] = block
        if not self._enforce:
            log.warning("WOULD BLOCK %s; dropping %s", reason, rule)
        return block

    def is_due(self, block: Block, now: float) -> bool:
        if block.refusal:
            return now - block.sent_at >= RETRY_SECONDS
        return block.until - now <= block.seconds / 2

    def send(self, block: Block, now: float, seconds: int | None = None) -> list[Command]:
        """Adding a rule again replaces it in one step, so a renewal leaves no gap."""
        seconds = seconds or block.seconds
        block.until, block.sent_at, block.refusal = now + seconds, now, None
        return [Drop(block.rule, seconds, block.serial)] if self._enforce else []

    def lift(self, block: Block, why: str) -> list[Command]:
        self._close(block, why)
        return [Undrop(block.rule.port.switch, block.serial)] if self._enforce else []

    def answered(self, serial: int, refusal: str | None, is_full: bool) -> Block | None:
        block = self._by_serial.get(serial)
        if block is None:
            return None
        if refusal:
            block.refusal, block.is_confirmed = refusal, False
            if is_full:
                switch = block.rule.port.switch
                held = sum(other.is_confirmed for other in self.on(switch))
                self._switch_budgets[switch] = max(held, 1)
            if not block.has_failed:
                block.has_failed = True
                log.error("FAILED to block %s; the switch said %s", block.reason, refusal)
        elif not block.is_confirmed and block.refusal is None:
            block.is_confirmed = True
            log.warning("BLOCKED %s; dropping %s for %d s", block.reason, block.rule, block.seconds)
        return block

    def forget_switch(self, switch: int) -> None:
        self._switch_budgets.pop(switch, None)

    def expire(self, now: float) -> None:
        for block in [block for block in self._by_serial.values() if now >= block.until]:
            self._close(block, f"after {block.until - block.since:.0f} s")
            source = Source(block.rule.port, block.rule.source)
            count, last = self._offences.pop(source, (0, -math.inf))
            if now - last > PROBATION_SECONDS:
                count = 0
            # Blocks that overlapped were one offence.
            self._offences[source] = count + (block.since > last or not count), now
            if len(self._offences) > MAX_OFFENDERS:
                self._offences.popitem(last=False)

    def _close(self, block: Block, why: str) -> None:
        rule, ports = block.rule, self._blocks[block.rule.port.switch]
        del self._by_serial[block.serial], ports[rule.port][rule]
        if not ports[rule.port]:
            del ports[rule.port]
        if not ports:
            del self._blocks[rule.port.switch]
        if block.is_confirmed:
            log.info("RELEASED %s (%s) %s", Source(rule.port, rule.source), rule, why)
