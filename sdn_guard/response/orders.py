"""What an operator may tell the controller to do."""

import math
from dataclasses import dataclass
from ipaddress import ip_address

from sdn_guard.commands import Command
from sdn_guard.errors import UserError
from sdn_guard.features.flow_table import FlowTable
from sdn_guard.identities import Direction, Flow, Rule, Source, any_like
from sdn_guard.response.blocks import Block, Blocks
from sdn_guard.response.marks import mark, unmark
from sdn_guard.response.policy import Policy
from sdn_guard.settings import MAX_PREFIXES, Network

MAX_BANS, MAX_PARDONS, PORTS_PER_BAN = 10_000, 100_000, 16
_LONGEST_RULE_SECONDS = 3600


@dataclass
class Ban:
    until: float
    note: str
    ports: int = 0


class Orders:
    """A ban names an address, and becomes a block at each port where that address turns up."""

    def __init__(self, blocks: Blocks, policy: Policy, table: FlowTable) -> None:
        self._blocks, self._policy, self._table = blocks, policy, table
        self.bans: dict[bytes, Ban] = {}

    def ban(self, address: bytes, seconds: float, note: str, now: float) -> list[Command]:
        if self._policy.is_allowed(address):
            raise UserError(
                f"{ip_address(address)} is on the allow-list: remove it from there first"
            )
        if address not in self.bans and len(self.bans) >= MAX_BANS:
            raise UserError(f"there are {MAX_BANS:,} manual blocks already")
        self.bans[address] = Ban(now + seconds, note)
        sources = (Source(port, address) for port in self._table.rows_at)
        seen = [source for source in sources if self._table.sources.number(source)]
        return [command for source in seen for command in self.meet(source, now, anew=True)]

    def meet(self, source: Source, now: float, anew: bool = False) -> list[Command]:
        ban = self.bans.get(source.address)
        if not ban or ban.until <= now or self._policy.settings.mode == "observe":
            return []
        rule = Rule(source.port, source.address, any_like(source.address), None)
        block = self._blocks.covering(rule)
        if (block and block.is_manual and not anew) or ban.ports >= PORTS_PER_BAN:
            return []
        ban.ports += 1
        reason = f"{source}: on an operator's order{f' ({ban.note})' * bool(ban.note)}"
        block = block or self._blocks.open(rule, reason, now, mode="block")
        block.mode, block.is_manual = "block", True
        commands = self._renew(block, ban, now)
        self._blocks.listener("", block, "")
        return commands

    def unblock(self, serial: int | None, address: bytes | None, now: float) -> list[Command]:
        """The model may not block the same source again until its pardon ends."""
        named = self._find(serial) if serial is not None else None
        if named and named.is_manual:
            address = named.rule.source
        blocks = [
            b for b in self._blocks.by_serial.values() if b is named or b.rule.source == address
        ]
        if not (self.bans.pop(address or b"", None) or blocks):
            raise LookupError(f"{ip_address(address or 0)} is not blocked")
        pardons = self._policy.pardons
        for block in blocks:
            pardons[Source(*block.rule[:2])] = now + self._policy.settings.pardon_seconds
            if len(pardons) > MAX_PARDONS:
                del pardons[next(iter(pardons))]
        return self._lift(blocks, "on an operator's order")

    def approve(self, serial: int, now: float) -> list[Command]:
        block = self._find(serial)
        if block.mode != "approve":
            raise UserError(f"block {serial} is {block.state}, and does not await approval")
        block.mode, block.is_approved, block.since = "block", True, now
        return self._blocks.send(block, now)

    def allow(self, network: Network) -> list[Command]:
        if len(self._policy.allowances) >= MAX_PREFIXES:
            raise UserError(f"there are {MAX_PREFIXES:,} allowances already")
        self._policy.allowances.add(network)
        return self._lift_allowed()

    def disallow(self, network: Network) -> None:
        if network in self._policy.settings.allow:
            raise UserError(f"{network} is allowed by the settings: change it there")
        if network not in self._policy.allowances:
            raise LookupError(f"{network} is not on the allow-list")
        self._policy.allowances.remove(network)

    def settings_changed(self, now: float) -> list[Command]:
        mode, commands = self._policy.settings.mode, self._lift_allowed()
        for block in list(self._blocks.by_serial.values()):
            if block.is_enforced and mode == "observe":
                commands += self._lift([block], "as the mode is now observe")
            elif not block.is_enforced and block.mode != mode:
                # If it is still flooding, the next poll will say so.
                commands += self._lift([block], f"as the mode is now {mode}")
        for address, ban in list(self.bans.items()):
            commands += self.ban(address, ban.until - now, ban.note, now)
        return commands

    def sweep(self, now: float) -> list[Command]:
        self._policy.sweep(now)
        self.bans = {address: ban for address, ban in self.bans.items() if ban.until > now}
        commands: list[Command] = []
        for block in self._blocks.by_serial.values() if self.bans else ():
            ban = self.bans.get(block.rule.source) if block.is_manual else None
            if ban and (
                block.refusal or (block.until < ban.until and self._blocks.is_due(block, now))
            ):
                commands += self._renew(block, ban, now)
        return commands

    def _renew(self, block: Block, ban: Ban, now: float) -> list[Command]:
        block.seconds = min(math.ceil(ban.until - now), _LONGEST_RULE_SECONDS)
        commands = self._blocks.send(block, now)
        rule = block.rule
        mark(self._table, block, Flow(rule.port, Direction(rule.source, b"", 0)), block.since)
        return commands

    def _find(self, serial: int) -> Block:
        if serial not in self._blocks.by_serial:
            raise LookupError(f"there is no block {serial} now")
        return self._blocks.by_serial[serial]

    def _lift_allowed(self) -> list[Command]:
        is_allowed = self._policy.is_allowed
        self.bans = {address: ban for address, ban in self.bans.items() if not is_allowed(address)}
        allowed = [b for b in self._blocks.by_serial.values() if is_allowed(b.rule.source)]
        return self._lift(allowed, "as it is now allowed")

    def _lift(self, blocks: list[Block], why: str) -> list[Command]:
        commands: list[Command] = []
        for block in blocks:
            unmark(self._table, block.rule)
            commands += self._blocks.lift(block, why)
        return commands
