"""What an operator may tell the controller to do."""

import math
from collections.abc import Callable, Container, Iterable
from ipaddress import ip_network
from typing import NamedTuple

from sdn_guard.core.commands import Command
from sdn_guard.core.configuration import Configuration
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.identities import Port, Rule, Source, any_like
from sdn_guard.core.mitigation.blocks import Block, Blocks
from sdn_guard.core.mitigation.enforcer import Enforcer
from sdn_guard.core.mitigation.manual_blocks import (
    ManualBlock,
    ManualBlocks,
    is_one_address,
    subject_text,
)
from sdn_guard.core.mitigation.policy import Policy, Prefixes
from sdn_guard.errors import UserError
from sdn_guard.settings import Network

# Seconds (protocol): well within the 65,535 of a hard timeout. A longer block is renewed.
LONGEST_RULE_SECONDS = 3600
_BY_HAND = "on an operator's command"


class Allowance(NamedTuple):
    """An operator's entry in the allow-list."""

    until: float
    note: str


class OperatorCommands:
    """Carries out an operator's commands, and a change of settings.

    A `subject` is a prefix, or one packed address.
    """

    def __init__(
        self,
        blocks: Blocks,
        enforcer: Enforcer,
        policy: Policy,
        tracker: Tracker,
        config: Configuration,
        on_withdrawal: Callable[[Network], None],
    ) -> None:
        """`on_withdrawal` is told of each manual block that ends before its time."""
        self._blocks, self._policy, self._config = blocks, policy, config
        self._table, self._drops = tracker.table, tracker.drops
        self._enforcer, self._on_withdrawal = enforcer, on_withdrawal
        self.manual_blocks = ManualBlocks()
        self.allowances: dict[Network, Allowance] = {}

    def block(
        self, subject: bytes | Network, seconds: float, note: str, now: float
    ) -> list[Command]:
        network = ip_network(subject)
        if not network.prefixlen:
            raise UserError(f"{network} is every address: give a narrower prefix")
        if self._policy.allowed.covers(network):
            raise UserError(f"{subject_text(network)} is on the allow-list: remove it from there")
        manual = self.manual_blocks.add(network, now + seconds, note)
        self._policy.end_pardons(Prefixes([network]))
        return self._place(manual, now)

    def see(self, source: Source, now: float) -> list[Command]:
        """An address has turned up at a port: block it there, if an operator has asked for that."""
        manual = self.manual_blocks.covering(source.address)
        if not manual or manual.until <= now or self._config.settings.mode == "observe":
            return []
        rule = Rule(source.port, source.address, any_like(source.address), None)
        block, note = self._blocks.find(rule), _reason(manual)
        if block and (block.ordered_until, block.note) == (manual.until, note):
            return []
        if source.address in self._policy.allowed or not (
            self.manual_blocks.admit(source) or block
        ):
            return []
        return self._renew(block or self._blocks.open(rule, now), manual.until, note, now)

    def unblock(
        self, serial: int | None, subject: bytes | Network | None, now: float
    ) -> list[Command]:
        """Lift a block, or all of a subject's. Their sources are then pardoned for a while."""
        if serial is not None:
            named = self._find(serial)
            if not named.is_manual:
                return self._pardon(named, now)
            subject = named.rule.source
        assert subject is not None
        network = ip_network(subject)
        first = network.network_address.packed
        if self.manual_blocks.of(network):
            self._withdraw(network)
            # Its rule may be in a switch that has not connected yet.
            if is_one_address(network) and not self.manual_blocks.covering(first):
                self._policy.pardon(first, now)
        elif (wider := self.manual_blocks.covering(first)) and _is_within(network, wider.network):
            raise UserError(
                f"{subject_text(network)} is within the manual block of {wider.network}: "
                "unblock that, or allow this"
            )
        elif not self._blocks_within(network):
            raise LookupError(f"{subject_text(network)} is not blocked")
        commands: list[Command] = []
        for block in self._blocks_within(network):
            if self.manual_blocks.covering(block.rule.source):
                commands += self.see(block.rule.sender, now)
            else:
                commands += self._pardon(block, now)
        return commands

    def end_pardon(self, addresses: Container[bytes], port: Port | None) -> None:
        """At one port, or at all of them."""
        if not self._policy.end_pardons(addresses, port):
            raise LookupError("there is no such pardon")

    def approve(self, serial: int, now: float) -> list[Command]:
        block = self._find(serial)
        if block.mode != "approve":
            raise UserError(f"block {serial} is {block.state}, and does not await approval")
        return self._blocks.approve(block, now)

    def allow(self, network: Network, until: float = math.inf, note: str = "") -> list[Command]:
        """A network that is allowed already gets the new time. Its note stays if none is given."""
        if earlier := self.allowances.get(network):
            note = note or earlier.note
        else:
            self._policy.allow(network)
        self.allowances[network] = Allowance(until, note)
        return self._lift_allowed()

    def disallow(self, network: Network, now: float) -> list[Command]:
        self._policy.disallow(network)
        del self.allowances[network]
        around = (each for each in self.manual_blocks if each.network.overlaps(network))
        return [command for manual in around for command in self._place(manual, now)]

    def manual_blocks_within(self, network: Network) -> list[ManualBlock]:
        """Those that would end if this network were allowed."""
        return [each for each in self.manual_blocks if _is_within(each.network, network)]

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
        for manual in self.manual_blocks:
            # A prefix may hold addresses that have just left the allow-list.
            if was_observing or not is_one_address(manual.network):
                commands += self._place(manual, now)
        return commands

    def sweep(self, now: float) -> list[Command]:
        self._policy.sweep(now)
        self.manual_blocks.expire(now)
        commands: list[Command] = []
        for network in [network for network, each in self.allowances.items() if each.until <= now]:
            commands += self.disallow(network, now)
        for block in self._blocks.by_serial.values() if self.manual_blocks else ():
            is_running_out = block.until < block.ordered_until and self._blocks.is_due(block, now)
            if now < block.ordered_until and (block.refusal or is_running_out):
                commands += self._renew(block, block.ordered_until, block.note, now)
        return commands

    def _place(self, manual: ManualBlock, now: float) -> list[Command]:
        """Block those of its addresses that have been seen."""
        if is_one_address(manual.network):
            address, is_known = manual.network.network_address.packed, self._table.sources.number
            at_every_port = (Source(port, address) for port in self._table.rows_at)
            seen: Iterable[Source] = filter(is_known, at_every_port)
        else:
            seen = self._table.sources_within(manual.network)
        commands = [command for each in list(manual.sources) for command in self.see(each, now)]
        for source in seen:
            commands += self.see(source, now)
            if manual.is_full:
                break
        return commands

    def _renew(self, block: Block, until: float, note: str, now: float) -> list[Command]:
        seconds = min(math.ceil(until - now), LONGEST_RULE_SECONDS)
        commands = self._blocks.send_manual(block, now, seconds, until, note)
        self._drops.mark(block.rule, None, block.since, block.until)
        return commands

    def _find(self, serial: int) -> Block:
        if serial not in self._blocks.by_serial:
            raise LookupError(f"there is no block {serial} now")
        return self._blocks.by_serial[serial]

    def _blocks_within(self, network: Network) -> list[Block]:
        within = Prefixes([network])
        return [block for block in self._blocks.by_serial.values() if block.rule.source in within]

    def _withdraw(self, network: Network) -> None:
        self.manual_blocks.remove(network)
        self._on_withdrawal(network)

    def _pardon(self, block: Block, now: float) -> list[Command]:
        self._policy.pardon(block.rule.sender, now)
        return self._lift([block], _BY_HAND)

    def _lift_allowed(self) -> list[Command]:
        allowed = self._policy.allowed
        for manual in self.manual_blocks:
            if allowed.covers(manual.network):
                self._withdraw(manual.network)
        theirs = [
            block for block in self._blocks.by_serial.values() if block.rule.source in allowed
        ]
        return self._lift(theirs, "as it is now allowed")

    def _lift(self, blocks: Iterable[Block], why: str) -> list[Command]:
        return [command for block in blocks for command in self._enforcer.lift(block, why)]


def _reason(manual: ManualBlock) -> str:
    reason = _BY_HAND
    if not is_one_address(manual.network):
        reason += f" to block {manual.network}"
    return f"{reason} ({manual.note})" if manual.note else reason


def _is_within(inner: Network, outer: Network) -> bool:
    return inner.network_address in outer and inner.prefixlen >= outer.prefixlen
