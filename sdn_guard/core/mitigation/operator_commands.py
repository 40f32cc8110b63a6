"""What an operator may tell the controller to do."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from ipaddress import ip_address

from sdn_guard.core.commands import Command
from sdn_guard.core.flows.drops import mark, unmark
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import Direction, Flow, Port, Rule, Source, address_text, any_like
from sdn_guard.core.mitigation.blocks import Block, Blocks
from sdn_guard.core.mitigation.policy import Policy
from sdn_guard.errors import UserError
from sdn_guard.settings import MAX_PREFIXES, Network

MAX_BANS, MAX_PARDONS, PORTS_PER_BAN = 10_000, 100_000, 16
_LONGEST_RULE_SECONDS = 3600
# Told "block" or "allow", the address or prefix, the seconds it stands (0: no longer), and a note.
Keeper = Callable[[str, str, float | None, str], None]


@dataclass
class Ban:
    until: float
    note: str
    ports: set[Port] = field(default_factory=set)


class OperatorCommands:
    """A ban names an address, and becomes a block at each port where that address turns up."""

    def __init__(self, blocks: Blocks, policy: Policy, table: FlowTable) -> None:
        self._blocks, self._policy, self._table = blocks, policy, table
        self.bans: dict[bytes, Ban] = {}
        self.keeper: Keeper = lambda *_: None

    def ban(self, address: bytes, seconds: float, note: str, now: float) -> list[Command]:
        if address in self._policy.allowed:
            raise UserError(f"{ip_address(address)} is on the allow-list: remove it from there")
        if address not in self.bans and len(self.bans) >= MAX_BANS:
            raise UserError(f"there are {MAX_BANS:,} manual blocks already")
        earlier = self.bans[address].ports if address in self.bans else set()
        self.bans[address] = Ban(now + seconds, note)
        self._policy.pardons.pop(address, None)
        self.keeper("block", address_text(address), seconds, note)
        known = self._table.sources.number
        ports = [*earlier, *(port for port in self._table.rows_at if known(Source(port, address)))]
        return [command for port in ports for command in self.meet(Source(port, address), now)]

    def meet(self, source: Source, now: float) -> list[Command]:
        ban = self.bans.get(source.address)
        if not ban or ban.until <= now or self._policy.settings.mode == "observe":
            return []
        rule = Rule(source.port, source.address, any_like(source.address), None)
        block = self._blocks.find(rule)
        if block if source.port in ban.ports else len(ban.ports) >= PORTS_PER_BAN:
            return []
        ban.ports.add(source.port)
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
        everything = self._blocks.by_serial.values()
        blocks = [block for block in everything if block is named or block.rule.source == address]
        # A ban's rule may be in a switch that has not connected yet.
        pardoned: list[Source | bytes] = [Source(*block.rule[:2]) for block in blocks]
        if address in self.bans:
            self._withdraw(address)
            pardoned.append(address)
        if not pardoned:
            raise LookupError(f"{ip_address(address or 0)} is not blocked")
        pardons = self._policy.pardons
        for each in pardoned:
            pardons[each] = now + self._policy.settings.pardon_seconds
            if len(pardons) > MAX_PARDONS:
                del pardons[next(iter(pardons))]
        return self._lift(blocks, "on an operator's order")

    def approve(self, serial: int, now: float) -> list[Command]:
        block = self._find(serial)
        if block.mode != "approve":
            raise UserError(f"block {serial} is {block.state}, and does not await approval")
        block.mode, block.is_approved, block.since = "block", True, now
        return self._blocks.send(block, now)

    def allow(self, network: Network, note: str = "") -> list[Command]:
        if len(self._policy.allowances) >= MAX_PREFIXES:
            raise UserError(f"there are {MAX_PREFIXES:,} allowances already")
        self._policy.allowances.add(network)
        self._policy.allowed.add(network)
        self.keeper("allow", str(network), None, note)
        return self._lift_allowed()

    def disallow(self, network: Network) -> None:
        policy = self._policy
        if network not in policy.allowances:
            if network in policy.settings.allow:
                raise UserError(f"{network} is allowed by the settings: change it there")
            raise LookupError(f"{network} is not on the allow-list")
        policy.allowances.remove(network)
        policy.use(policy.settings)
        self.keeper("allow", str(network), 0, "")

    def settings_changed(self, was_observing: bool, now: float) -> list[Command]:
        """What is lifted here and still floods is blocked afresh at the next poll."""
        settings, commands = self._policy.settings, self._lift_allowed()
        for block in list(self._blocks.by_serial.values()):
            is_whole = block.rule.protocol is None and not block.is_manual
            if block.mode != settings.mode and (
                settings.mode == "observe" or not block.is_enforced
            ):
                commands += self._lift([block], f"as the mode is now {settings.mode}")
            elif not block.is_manual and block.rule.port in self._policy.trusted_ports:
                commands += self._lift([block], "as its port is now trusted")
            elif is_whole and block.rule.port in settings.uplink_ports:
                commands += self._lift([block], "as its port is now an uplink")
        if was_observing and self.bans:
            for row in self._table.live_rows().tolist():
                commands += self.meet(self._table.flows.key(row).source, now)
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
        commands, rule = self._blocks.send(block, now), block.rule
        mark(self._table, block, Flow(rule.port, Direction(rule.source, b"", 0)), block.since)
        return commands

    def _find(self, serial: int) -> Block:
        if serial not in self._blocks.by_serial:
            raise LookupError(f"there is no block {serial} now")
        return self._blocks.by_serial[serial]

    def _withdraw(self, address: bytes) -> None:
        del self.bans[address]
        self.keeper("block", address_text(address), 0, "")

    def _lift_allowed(self) -> list[Command]:
        allowed = self._policy.allowed
        for address in [address for address in self.bans if address in allowed]:
            self._withdraw(address)
        theirs = [
            block for block in self._blocks.by_serial.values() if block.rule.source in allowed
        ]
        return self._lift(theirs, "as it is now allowed")

    def _lift(self, blocks: Iterable[Block], why: str) -> list[Command]:
        commands: list[Command] = []
        for block in blocks:
            unmark(self._table, block.rule)
            commands += self._blocks.lift(block, why)
        return commands
