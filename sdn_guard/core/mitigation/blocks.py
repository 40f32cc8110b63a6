"""The blocks in force: announced once the switch confirms them, renewed while they are needed."""

import itertools
import logging
import math
import secrets
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sdn_guard.core.commands import Command, Drop, Undrop
from sdn_guard.core.configuration import Configuration
from sdn_guard.core.detection.alerts import Alert
from sdn_guard.core.identities import Packet, Port, Rule, Source, is_any

log = logging.getLogger(__name__)

# Bits (protocol): a serial must fit into its share of an OpenFlow cookie.
SERIAL_BITS = 39
# Seconds (lab): between attempts at a rule that the switch has refused.
RETRY_SECONDS = 0.2
# Share of a block's time (lab): with less left, a flood that goes on renews it.
RENEWAL_SHARE = 0.5
# Seconds (lab): a source that returns within this time is blocked for twice as long as before.
PROBATION_SECONDS = 600.0
# Sources (lab): how many are remembered for that.
MAX_OFFENDERS = 65_536
# Doublings (protocol): these take the shortest block past the longest hard timeout.
MOST_DOUBLINGS = 14
# Packets (lab): how many of a block's are kept for an operator to look at.
HEADERS_PER_BLOCK = 8


@dataclass
class Block:
    """A rule, why it was made, and how it stands in its switch. Only Blocks changes one."""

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
    def is_dropping(self) -> bool:
        return self.is_enforced and not self.refusal

    @property
    def state(self) -> str:
        if self.has_ended:
            return "expired"
        if self.mode == "observe":
            return "observed"
        return "failed" if self.refusal else "active" if self.is_confirmed else "pending"


# Told the event's name (none for a mere change), the block, and for its end the cause.
BlockListener = Callable[[str, Block, str], None]


class Blocks:
    """Keeps the blocks in force, within their budgets, and announces what becomes of each."""

    def __init__(self, config: Configuration, listener: BlockListener) -> None:
        self._config, self._listener = config, listener
        self.packets_dropped = 0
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
        settings = self._config.settings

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
        settings = self._config.settings
        earlier, last = self._offences.get(rule.sender, (0, -math.inf))
        doublings = min(earlier, MOST_DOUBLINGS) if now - last < PROBATION_SECONDS else 0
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
            self._listener("observed" if mode == "observe" else "proposed", block, "")
        return block

    def adopt(self, rule: Rule, seconds_left: float, now: float) -> Block:
        """Take over a rule that an earlier controller left in a switch."""
        block = self.open(rule, f"{rule.sender}: found in the switch", now, mode="block")
        block.until, block.is_confirmed, block.last_count = now + seconds_left, True, None
        log.warning("ADOPTED the block of %s, dropping %s", rule.sender, rule)
        self._listener("adopted", block, "")
        return block

    def is_due(self, block: Block, now: float) -> bool:
        if block.refusal:
            return now - block.sent_at >= RETRY_SECONDS
        return block.until - now <= block.seconds * RENEWAL_SHARE

    def send(self, block: Block, now: float, seconds: int | None = None) -> list[Command]:
        """Adding a rule again replaces it in one step, so a renewal leaves no gap."""
        seconds = seconds or block.seconds
        block.until, block.sent_at, block.refusal = now + seconds, now, None
        return [Drop(block.rule, seconds, block.serial)] if block.is_enforced else []

    def renew(self, block: Block, packet_rate: float, now: float) -> list[Command]:
        """Its flood goes on, at this rate."""
        block.packet_rate = packet_rate
        return self.send(block, now) if self.is_due(block, now) and not block.is_manual else []

    def send_manual(self, block: Block, now: float, seconds: int) -> list[Command]:
        block.mode, block.is_manual, block.seconds = "block", True, seconds
        commands = self.send(block, now)
        self._listener("", block, "")
        return commands

    def approve(self, block: Block, now: float) -> list[Command]:
        block.mode, block.is_approved, block.since = "block", True, now
        return self.send(block, now)

    def keep_headers(self, block: Block, packet: Packet, now: float) -> None:
        if len(block.headers) < HEADERS_PER_BLOCK and block.rule.signature.covers(packet.signature):
            block.headers.append((now, packet.size, packet.headers))

    def announce_headers(self, block: Block) -> None:
        if block.headers:
            self._listener("sampled", block, "")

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
                self._listener("failed", block, refusal)
        elif not block.is_confirmed and block.refusal is None:
            block.is_confirmed = True
            log.warning("BLOCKED %s; dropping %s for %d s", block.reason, block.rule, block.seconds)
            self._listener("blocked", block, "")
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
            source = block.rule.sender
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
            log.info("RELEASED %s (%s) %s", rule.sender, rule, why)
        self._listener("released" if block.is_confirmed else "lapsed", block, why)
