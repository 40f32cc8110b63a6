"""What an operator may tell the controller to do."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from ipaddress import ip_address

from sdn_guard.core.commands import Command
from sdn_guard.core.configuration import Configuration
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.identities import Port, Rule, Source, any_like
from sdn_guard.core.mitigation.blocks import Block, Blocks
from sdn_guard.core.mitigation.enforcer import Enforcer
from sdn_guard.core.mitigation.policy import Policy
from sdn_guard.errors import UserError
from sdn_guard.settings import Network

# Addresses, and ports for each (lab): the budget of manual blocks.
MAX_MANUAL_BLOCKS, PORTS_PER_MANUAL_BLOCK = 10_000, 16
# Seconds (protocol): well within the 65,535 of a hard timeout. A longer block is renewed.
LONGEST_RULE_SECONDS = 3600


@dataclass
class ManualBlock:
    """It names an address, and becomes a Block at each port where that address turns up."""

    until: float
    note: str
    ports: set[Port] = field(default_factory=set)


class OperatorCommands:
    """Carries out block, unblock, approve, allow and disallow, and a change of settings."""

    def __init__(
        self,
        blocks: Blocks,
        enforcer: Enforcer,
        policy: Policy,
        tracker: Tracker,
        config: Configuration,
        on_withdrawal: Callable[[bytes], None],
    ) -> None:
        """`on_withdrawal` is told the address of each manual block that ends before its time."""
        self._blocks, self._policy, self._config = blocks, policy, config
        self._table, self._drops = tracker.table, tracker.drops
        self._enforcer, self._on_withdrawal = enforcer, on_withdrawal
        self.manual_blocks: dict[bytes, ManualBlock] = {}

    def block(self, address: bytes, seconds: float, note: str, now: float) -> list[Command]:
        if address in self._policy.allowed:
            raise UserError(f"{ip_address(address)} is on the allow-list: remove it from there")
        earlier = self.manual_blocks.get(address)
        if not earlier and len(self.manual_blocks) >= MAX_MANUAL_BLOCKS:
            raise UserError(f"there are {MAX_MANUAL_BLOCKS:,} manual blocks already")
        self.manual_blocks[address] = ManualBlock(now + seconds, note)
        self._policy.end_pardon(address)
        known = self._table.sources.number
        seen_at = (port for port in self._table.rows_at if known(Source(port, address)))
        ports = [*(earlier.ports if earlier else ()), *seen_at]
        return [command for port in ports for command in self.see(Source(port, address), now)]

    def see(self, source: Source, now: float) -> list[Command]:
        """An address has turned up at a port: block it there, if an operator has asked for that."""
        manual = self.manual_blocks.get(source.address)
        if not manual or manual.until <= now or self._config.settings.mode == "observe":
            return []
        rule = Rule(source.port, source.address, any_like(source.address), None)
        block = self._blocks.find(rule)
        if block if source.port in manual.ports else len(manual.ports) >= PORTS_PER_MANUAL_BLOCK:
            return []
        manual.ports.add(source.port)
        note = (
            f"on an operator's command ({manual.note})"
            if manual.note
            else "on an operator's command"
        )
        block = block or self._blocks.open(rule, now, note=note)
        return self._renew(block, manual, now)

    def unblock(self, serial: int | None, address: bytes | None, now: float) -> list[Command]:
        """Lift a block, or all of an address's. The source is then pardoned for a while."""
        named = self._find(serial) if serial is not None else None
        if named and named.is_manual:
            address = named.rule.source
        everything = self._blocks.by_serial.values()
        blocks = [block for block in everything if block is named or block.rule.source == address]
        pardoned: list[Source | bytes] = [block.rule.sender for block in blocks]
        # A manual block's rule may be in a switch that has not connected yet.
        if address in self.manual_blocks:
            self._withdraw(address)
            pardoned.append(address)
        if not pardoned:
            raise LookupError(f"{ip_address(address or 0)} is not blocked")
        for each in pardoned:
            self._policy.pardon(each, now)
        return self._lift(blocks, "on an operator's command")

    def approve(self, serial: int, now: float) -> list[Command]:
        block = self._find(serial)
        if block.mode != "approve":
            raise UserError(f"block {serial} is {block.state}, and does not await approval")
        return self._blocks.approve(block, now)

    def allow(self, network: Network) -> list[Command]:
        self._policy.allow(network)
        return self._lift_allowed()

    def disallow(self, network: Network) -> None:
        self._policy.disallow(network)

    def settings_changed(self, was_observing: bool, now: float) -> list[Command]:
        """Lift what the new settings forbid. What still floods is blocked afresh, by them."""
        settings, commands = self._config.settings, self._lift_allowed()
        for block in list(self._blocks.by_serial.values()):
            is_whole = block.rule.protocol is None and not block.is_manual
            if block.mode != settings.mode and (
                settings.mode == "observe" or not block.is_enforced
            ):
                commands += self._lift([block], f"as the mode is now {settings.mode}")
            elif not block.is_manual and block.rule.port in self._config.trusted_ports:
                commands += self._lift([block], "as its port is now trusted")
            elif is_whole and block.alert and not settings.block_whole_source:
                commands += self._lift([block], "as whole sources are no longer dropped")
            elif is_whole and block.rule.port in settings.uplink_ports:
                commands += self._lift([block], "as its port is now an uplink")
        if was_observing and self.manual_blocks:
            for row in self._table.live_rows().tolist():
                commands += self.see(self._table.flows.key(row).source, now)
        return commands

    def sweep(self, now: float) -> list[Command]:
        self._policy.sweep(now)
        self.manual_blocks = {a: each for a, each in self.manual_blocks.items() if each.until > now}
        commands: list[Command] = []
        for block in self._blocks.by_serial.values() if self.manual_blocks else ():
            manual = self.manual_blocks.get(block.rule.source) if block.is_manual else None
            if manual and (
                block.refusal or (block.until < manual.until and self._blocks.is_due(block, now))
            ):
                commands += self._renew(block, manual, now)
        return commands

    def _renew(self, block: Block, manual: ManualBlock, now: float) -> list[Command]:
        seconds = min(math.ceil(manual.until - now), LONGEST_RULE_SECONDS)
        commands = self._blocks.send_manual(block, now, seconds)
        self._drops.mark(block.rule, None, block.since, block.until)
        return commands

    def _find(self, serial: int) -> Block:
        if serial not in self._blocks.by_serial:
            raise LookupError(f"there is no block {serial} now")
        return self._blocks.by_serial[serial]

    def _withdraw(self, address: bytes) -> None:
        del self.manual_blocks[address]
        self._on_withdrawal(address)

    def _lift_allowed(self) -> list[Command]:
        allowed = self._policy.allowed
        for address in [address for address in self.manual_blocks if address in allowed]:
            self._withdraw(address)
        theirs = [
            block for block in self._blocks.by_serial.values() if block.rule.source in allowed
        ]
        return self._lift(theirs, "as it is now allowed")

    def _lift(self, blocks: Iterable[Block], why: str) -> list[Command]:
        return [command for block in blocks for command in self._enforcer.lift(block, why)]
