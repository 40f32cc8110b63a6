"""From verdicts to rules in the switches."""

import logging
import math

import numpy as np

from sdn_guard.core.commands import Command, InstalledRules
from sdn_guard.core.detection.detector import Alert, Verdict
from sdn_guard.core.features.history import presume_refused
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.flows.drops import DRAIN_SECONDS, mark, unmark
from sdn_guard.core.identities import Counter, Flow, Packet, Port, Rule, Source, Special, is_any
from sdn_guard.core.mitigation import rules
from sdn_guard.core.mitigation.blocks import Block, Blocks
from sdn_guard.core.mitigation.exemptions import Exemptions, aggregate_for
from sdn_guard.core.mitigation.policy import Policy
from sdn_guard.core.mitigation.samples import Samples
from sdn_guard.core.network.hosts import Hosts

log = logging.getLogger(__name__)

HEADERS_PER_BLOCK, SECONDS_OF_HEADERS = 8, 0.4
SECONDS_OF_ONE_STREAM = 0.5  # in a younger flow, the errors can only be about what it is now
SECONDS_TO_JUDGE_AGAIN = 3  # an adopted block lasts at least this long


class Mitigator:
    def __init__(self, blocks: Blocks, policy: Policy, tracker: Tracker, hosts: Hosts) -> None:
        self._table, self._admission, self._hosts = tracker.table, tracker.admission, hosts
        self._blocks, self._policy, self._refusals = blocks, policy, tracker.icmp_errors
        self._gathering: dict[Flow, Block] = {}  # new blocks, by the flow whose headers they keep
        self.samples_every_suspect = False
        self._samples = Samples(tracker.table)
        self._exemptions = Exemptions(tracker, hosts)
        self._kept_flows: dict[int, list[Flow]] = {}  # of absent switches that have blocks

    def sample(self, packet: Packet, row: int, now: float) -> None:
        """`row` is that of the packet's flow, else of its pool."""
        table = self._table
        if not (row and (self._samples or self._gathering or self._policy.allowed.networks)):
            return
        self._samples.add(flow := table.flows.key(row), packet.signature, now)
        if table.is_untracked[row] and self._policy.allowed.networks:
            is_allowed = packet.flow.direction.source in self._policy.allowed
            table.allowed_share[row] += (is_allowed - table.allowed_share[row]) / 8
        block = self._gathering.get(flow)
        is_wanted = block and len(block.headers) < HEADERS_PER_BLOCK
        if block and is_wanted and block.rule.signature.covers(packet.signature):
            block.headers.append((now, packet.size, packet.headers))

    def watch(self, row: int, now: float, seconds: float) -> list[Command]:
        return self._samples.watch(row, now, seconds)

    def spares(self, row: int) -> bool:
        """Allowed sources pass a rule against strangers, which would then harm only others."""
        table = self._table
        return table.allowed_share[row] > 0.5 or self._policy.spares(table.flows.key(row))

    def address_claimed(self, source: Source, now: float) -> list[Command]:
        return [
            command
            for block in self._blocks.at(source.port)
            for command in self._exemptions.exempt(source.address, block.rule, now)
        ]

    def respond(self, verdict: Verdict, now: float) -> list[Command]:
        table, commands = self._table, []
        for row in verdict.suspects:
            # A sample also shows whether a lost receiver is still the one being sent to.
            is_in_doubt = table.is_untracked[row] or table.receiver_is_flooded[table.receiver[row]]
            is_in_doubt |= table.errors[row] > 0 and table.blocked_until(np.array([row]))[0] < now
            if is_in_doubt or self._needs_a_signature(row) or self.samples_every_suspect:
                commands += self._samples.watch(row, now)
        for alert in verdict.alerts:
            commands += self._convict(alert, now)
        return commands

    def block_answered(self, serial: int, refusal: str | None, is_full: bool = False) -> None:
        block = self._blocks.answered(serial, refusal, is_full)
        if block and refusal:
            unmark(self._table, block.rule)

    def port_down(self, port: Port) -> list[Command]:
        """Its flows are forgotten, so a rule against strangers would now drop everyone."""
        theirs = [block for block in self._blocks.against_untracked() if block.rule.port == port]
        return [c for block in theirs for c in self._blocks.lift(block, "as its port went down")]

    def switch_lost(self, switch: int) -> None:
        """Without these flows' entries, a rule against strangers would drop them too."""
        table, ports = self._table, {block.rule.port for block in self._blocks.on(switch)}
        if flows := [table.flows.key(row) for port in ports for row in table.rows_at.get(port, ())]:
            self._kept_flows[switch] = flows
        self._blocks.forget_switch(switch)

    def switch_connected(self, switch: int, found: InstalledRules, now: float) -> list[Command]:
        """Give a switch its blocks back, and take over those that it still holds."""
        commands: list[Command] = []
        known = {block.rule for block in self._blocks.on(switch)}
        for rule in found.blocks.keys() - known:
            source = Source(rule.port, rule.source)
            block = self._blocks.open(rule, f"{source}: found in the switch", now, mode="block")
            block.until, block.is_confirmed = now + found.blocks[rule], True
            log.warning("ADOPTED the block of %s, dropping %s", source, rule)
            self._blocks.listener("adopted", block, "")
            block.last_count = None
            if self._policy.settings.mode == "observe" or self._policy.excuses(source):
                # Sent again first, so that the rule carries the cookie by which it is deleted.
                commands += self._blocks.send(block, now, 1)
                commands += self._blocks.lift(block, "as it is no longer wanted")
        flows = dict.fromkeys(found.flows + self._kept_flows.pop(switch, []))
        for flow in flows:
            commands += self._admission.count(flow, now)
        for block in self._blocks.on(switch):
            left = max(math.ceil(block.until - now), SECONDS_TO_JUDGE_AGAIN)
            commands += self._blocks.send(block, now, left)
        for flow in flows:
            whole = Rule(flow.port, *flow.direction)
            for block in self._blocks.at(flow.port):
                if block.rule._replace(signature=whole.signature).covers(whole):
                    mark(self._table, block, flow, since=now - DRAIN_SECONDS)
                    presume_refused(self._table, self._table.flows.number(flow), now)
        return commands

    def sweep(self, now: float) -> list[Command]:
        for flow, block in list(self._gathering.items()):
            if now - block.since > SECONDS_OF_HEADERS and self._gathering.pop(flow).headers:
                self._blocks.listener("sampled", block, "")
        self._blocks.expire(now)
        for block in self._blocks.against_untracked():
            self._exemptions.keep(block.rule, now)
        self._kept_flows = {s: flows for s, flows in self._kept_flows.items() if self._blocks.on(s)}
        return self._samples.expire(now)

    def _convict(self, alert: Alert, now: float) -> list[Command]:
        table, flow = self._table, alert.flow
        row = table.flows.number(flow)
        is_shared = bool(row) and self._needs_a_signature(row)
        if not row or (is_shared and not alert.is_proven_alone):
            return []
        if alert.is_refused and not self._is_the_refused_traffic(flow, row, now):
            return []
        its_blocks = [b for b in self._blocks.at(flow.port) if b.rule[1:4] == flow.direction]
        dropped = [block.rule.signature for block in its_blocks]
        signature = self._samples.signature(flow, alert.counter, dropped, now)
        rule = rules.narrowest(flow, signature, is_shared)
        # Only where innocent packets may share the flow is a sample worth a delay.
        has_innocents = (
            table.is_established[row]
            or table.is_misdirected[row]
            or (table.is_untracked[row] and is_shared)
        )
        if (
            has_innocents
            and rule.protocol is not None
            and self._samples.is_worth_waiting_for(flow, alert.counter, now)
        ):
            return []
        commands = self._enforce(rule, alert, flow, now)
        for block in its_blocks:
            # Two vectors may share one flow, and each has its own rule to renew.
            if block.rule != rule and self._samples.shows(flow, block.rule.signature, now):
                commands += self._enforce(block.rule, alert, flow, now)

        # Later fragments carry no ports, and would arrive without their first.
        fragments = Flow(flow.port, flow.direction._replace(protocol=Special.FRAGMENT))
        if rule.protocol is not None and table.packet_rate[table.flows.number(fragments)] > 0:
            commands += self._enforce(Rule(flow.port, *fragments.direction), alert, fragments, now)
        return commands

    def _enforce(self, rule: Rule, alert: Alert, flow: Flow, now: float) -> list[Command]:
        blocks, commands = self._blocks, []
        block = blocks.covering(rule)
        if block is None or (block.refusal and blocks.is_due(block, now)):
            rivals = blocks.rivals_for_room(rule.port)
            others = [o for o in blocks.at(rule.port) if o is not block and self._may_replace(o)]
            wider, replaced = rules.widened(rule, [other.rule for other in others], bool(rivals))
            if replaced and not self._policy.excuses(Source(wider.port, wider.source)):
                rule, block = wider, blocks.covering(wider)
                commands += self._absorb(
                    wider, [b for b in others if b.rule in replaced and b is not block], flow
                )
            elif rivals:
                weakest = min(rivals, key=lambda rival: (rival.is_enforced, rival.packet_rate))
                if weakest.is_enforced and self._policy.settings.mode != "block":
                    return []
                if 2 * alert.packet_rate < weakest.packet_rate < math.inf:
                    return []
                unmark(self._table, weakest.rule)
                commands += blocks.lift(weakest, "to make room")
        counted = aggregate_for(rule) if is_any(rule.source) else flow
        if block is None:
            reason = str(alert)
            if rule.source != alert.flow.direction.source:
                reason = f"{Source(rule.port, rule.source)}: too many like {reason}"
            block = blocks.open(rule, reason, now, alert)
            if is_any(rule.source):
                commands += self._exemptions.prepare(rule, now)
            if row := self._table.flows.number(counted):
                self._gathering.setdefault(counted, block)
                commands += self._samples.watch(row, now, SECONDS_OF_HEADERS)
        block.packet_rate = alert.packet_rate
        if blocks.is_due(block, now) and not block.is_manual:
            commands += blocks.send(block, now)
        mark(self._table, block, counted, block.since)
        return commands

    def _needs_a_signature(self, row: int) -> bool:
        """Behind a shared port. Or a reflector, which is innocent wherever it is."""
        table = self._table
        return self._hosts.is_shared(table.flows.key(row).port) or bool(table.is_misdirected[row])

    def _is_the_refused_traffic(self, flow: Flow, row: int, now: float) -> bool:
        """Errors drawn by one stream must not convict another between the same two hosts."""
        table, samples = self._table, self._samples
        if table.blocked_until(np.array([row]))[0] > now:
            return True
        has_a_past = now - table.installed_at[row] > SECONDS_OF_ONE_STREAM
        if has_a_past and samples.is_worth_waiting_for(flow, Counter.PLAIN, now):
            return False
        port = samples.signature(flow, Counter.PLAIN, [], now).destination_port
        if not (is_refused := self._refusals.concerns(row, port)):
            table.errors[row] = table.refused_at[row] = 0
        return is_refused

    def _may_replace(self, block: Block) -> bool:
        """Never one that a person chose, nor one that drops for one that only proposes to."""
        return (
            not (block.is_manual or block.is_approved) and block.mode == self._policy.settings.mode
        )

    def _absorb(self, wider: Rule, replaced: list[Block], latest: Flow) -> list[Command]:
        """Lift the rules that a wider one replaces. If it is for strangers, make their flows so."""
        table, commands = self._table, []
        for block in replaced:
            commands += self._blocks.lift(block, "in favour of a wider rule")
        if is_any(wider.source):
            flows = {latest, *(aggregate_for(block.rule) for block in replaced)}
            rows = [table.flows.number(flow) for flow in flows if not flow.is_aggregate]
            commands += self._admission.evict(np.array([row for row in rows if row], np.int64))
        return commands
