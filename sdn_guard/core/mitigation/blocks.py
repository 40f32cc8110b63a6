"""The blocks in force: announced once the switch confirms them, renewed while they are needed."""

import itertools
import logging
import math
import secrets
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sdn_guard.core.commands import Command, Drop, Undrop
from sdn_guard.core.detection.detector import Alert
from sdn_guard.core.identities import Port, Rule, Source, is_any
from sdn_guard.settings import Settings

log = logging.getLogger(__name__)

SERIAL_BITS = 39
RETRY_SECONDS = 0.2
# A source that returns within this time is blocked twice as long as before, up to a limit.
PROBATION_SECONDS, MAX_OFFENDERS = 600.0, 65_536
_MOST_DOUBLINGS = 14


@dataclass
class Block:
    rule: Rule
    reason: str
    packet_rate: float
    serial: int
    seconds: int
    since: float
    mode: str  # it drops packets only if this is "block"
    alert: Alert | None = None
    is_manual: bool = False
    is_approved: bool = False
    until: float = 0.0
    sent_at: float = -math.inf
    is_confirmed: bool = False
    refusal: str | None = None  # of the latest attempt
    has_failed: bool = False
    has_ended: bool = False
    dropped: int = 0
    last_count: int | None = 0  # of its rules in the switch; unknown for an adopted one
    headers: list[tuple[float, int, bytes]] = field(default_factory=list)  # time, size, bytes

    @property
    def is_enforced(self) -> bool:
        return self.mode == "block"

    @property
    def state(self) -> str:
        if self.has_ended:
            return "expired"
        if self.mode == "observe":
            return "observed"
        return "failed" if self.refusal else "active" if self.is_confirmed else "pending"


# Told the event's name (none for a mere change), the block, and for its end the cause.
Listener = Callable[[str, Block, str], None]


class Blocks:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.packets_dropped = 0
        self.listener: Listener = lambda *_: None
        self._blocks: dict[int, dict[Port, dict[Rule, Block]]] = {}  # by switch
        self.by_serial: dict[int, Block] = {}
        self._serials = itertools.count(secrets.randbits(SERIAL_BITS - 1))  # unlike any left over
        self._switch_budgets: dict[int, int] = {}
        self._offences: OrderedDict[Source, tuple[int, float]] = OrderedDict()

    def at(self, port: Port) -> list[Block]:
        return list(self._blocks.get(port.switch, {}).get(port, {}).values())

    def on(self, switch: int) -> list[Block]:
        return [block for port in self._blocks.get(switch, {}) for block in self.at(port)]

    def switches(self) -> list[int]:
        return list(self._blocks)

    def against_untracked(self) -> list[Block]:
        return [block for block in self.by_serial.values() if is_any(block.rule.source)]

    def find(self, rule: Rule) -> Block | None:
        return self._blocks.get(rule.port.switch, {}).get(rule.port, {}).get(rule)

    def covering(self, rule: Rule) -> Block | None:
        return next((block for block in self.at(rule.port) if block.rule.covers(rule)), None)

    def rivals_for_room(self, port: Port) -> list[Block]:
        """Nothing while there is room for another block; else those that could give way."""
        settings = self.settings

        def movable(blocks: list[Block]) -> list[Block]:
            return [block for block in blocks if not (block.refusal or block.is_manual)]

        if len(at_port := movable(self.at(port))) >= settings.blocks_per_port:
            return at_port
        capacity = self._switch_budgets.get(port.switch, math.inf)
        count = sum(map(len, self._blocks.get(port.switch, {}).values()))
        if count < min(capacity, settings.blocks_per_switch):
            return []
        held = [block for block in self.on(port.switch) if block.refusal is None]
        rivals = movable(held)
        return rivals if len(held) >= capacity or len(rivals) >= settings.blocks_per_switch else []

    def open(
        self,
        rule: Rule,
        reason: str,
        now: float,
        alert: Alert | None = None,
        mode: str | None = None,
    ) -> Block:
        settings = self.settings
        earlier, last = self._offences.get(Source(rule.port, rule.source), (0, -math.inf))
        doublings = min(earlier, _MOST_DOUBLINGS) if now - last < PROBATION_SECONDS else 0
        longest = max(settings.longest_block_seconds, settings.block_seconds)
        seconds = min(settings.block_seconds << doublings, longest)
        rate, mode = alert.packet_rate if alert else math.inf, mode or settings.mode
        block = Block(rule, reason, rate, next(self._serials), seconds, now, mode, alert)
        block.until = now
        self._blocks.setdefault(rule.port.switch, {}).setdefault(rule.port, {})[rule] = block
        self.by_serial[block.serial] = block
        if mode == "observe":
            log.warning("WOULD BLOCK %s; that would drop %s", reason, rule)
        elif mode == "approve":
            log.warning(
                "AWAITING APPROVAL of block %d, %s; dropping %s", block.serial, reason, rule
            )
        if not block.is_enforced:
            self.listener("observed" if mode == "observe" else "proposed", block, "")
        return block

    def is_due(self, block: Block, now: float) -> bool:
        if block.refusal:
            return now - block.sent_at >= RETRY_SECONDS
        return block.until - now <= block.seconds / 2

    def send(self, block: Block, now: float, seconds: int | None = None) -> list[Command]:
        """Adding a rule again replaces it in one step, so a renewal leaves no gap."""
        seconds = seconds or block.seconds
        block.until, block.sent_at, block.refusal = now + seconds, now, None
        return [Drop(block.rule, seconds, block.serial)] if block.is_enforced else []

    def lift(self, block: Block, why: str) -> list[Command]:
        self._close(block, why)
        return [Undrop(block.rule.port.switch, block.serial)] if block.is_enforced else []

    def answered(self, serial: int, refusal: str | None, is_full: bool) -> Block | None:
        block = self.by_serial.get(serial)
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
                self.listener("failed", block, refusal)
        elif not block.is_confirmed and block.refusal is None:
            block.is_confirmed = True
            log.warning("BLOCKED %s; dropping %s for %d s", block.reason, block.rule, block.seconds)
            self.listener("blocked", block, "")
        return block

    def count_drops(self, by_serial: Mapping[int, int]) -> None:
        for serial, packets in by_serial.items():
            if block := self.by_serial.get(serial):
                last = packets if block.last_count is None else block.last_count
                gained = packets - last if packets >= last else packets  # its switch has restarted
                block.last_count, block.dropped = packets, block.dropped + gained
                self.packets_dropped += gained

    def forget_switch(self, switch: int) -> None:
        self._switch_budgets.pop(switch, None)

    def expire(self, now: float) -> None:
        for block in [block for block in self.by_serial.values() if now >= block.until]:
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
        del self.by_serial[block.serial], ports[rule.port][rule]
        if not ports[rule.port]:
            del ports[rule.port]
        if not ports:
            del self._blocks[rule.port.switch]
        block.has_ended = True
        if block.is_confirmed:
            log.info("RELEASED %s (%s) %s", Source(rule.port, rule.source), rule, why)
        self.listener("released" if block.is_confirmed else "lapsed", block, why)
