"""From verdicts to rules in the switches."""

import math

import numpy as np

from sdn_guard.core.commands import Command, InstalledRules
from sdn_guard.core.configuration import Configuration
from sdn_guard.core.detection.alerts import Alert, Verdict
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.flows.admission import SAMPLES_IN_A_SHARE
from sdn_guard.core.flows.drops import DRAIN_SECONDS
from sdn_guard.core.identities import Counter, Flow, Packet, Port, Rule, Source, Special, is_any
from sdn_guard.core.mitigation import rules
from sdn_guard.core.mitigation.blocks import Block, Blocks
from sdn_guard.core.mitigation.exemptions import Exemptions
from sdn_guard.core.mitigation.policy import Policy
from sdn_guard.core.mitigation.samples import Samples
from sdn_guard.core.network.hosts import Hosts

# Seconds (lab): for this long, a new block's packets are sampled for an operator to look at.
SECONDS_OF_HEADERS = 0.4
# Seconds (lab): in a younger flow, the ICMP errors can only be about what it is now.
SECONDS_OF_ONE_STREAM = 0.5
# Seconds (lab): an adopted block lasts at least this long, so that its flood can be seen again.
SECONDS_TO_DETECT_AGAIN = 3
# Share of its samples (lab): with more from the allow-list, an aggregate is left alone.
MOSTLY_ALLOWED = 0.5
# Ratio (lab): a block gives up its room to a flood that is at least this fast beside its own.
RATE_OF_A_RIVAL = 0.5


class Mitigator:
    """Samples flagged flows, and turns each alert into the narrowest block that stops it."""

    def __init__(
        self, blocks: Blocks, policy: Policy, tracker: Tracker, hosts: Hosts, config: Configuration
    ) -> None:
        self._blocks, self._policy, self._tracker = blocks, policy, tracker
        self._table, self._admission, self._drops = tracker.table, tracker.admission, tracker.drops
        self._icmp_errors, self._hosts, self._config = tracker.icmp_errors, hosts, config
        self._gathering: dict[Flow, Block] = {}  # new blocks, by the flow whose headers they keep
        self._samples = Samples(tracker.table)
        self._exemptions = Exemptions(tracker, hosts)
        self._kept_flows: dict[int, list[Flow]] = {}  # of absent switches that have blocks
        self._allowed_share = tracker.table.flows.column(np.float32)  # of an aggregate's samples

    def sample(self, packet: Packet, row: int, now: float) -> None:
        """Take note of a packet-in. `row` is that of the packet's flow, else of its aggregate."""
        table = self._table
        if not (row and (self._samples or self._gathering or self._policy.allowed.networks)):
            return
        self._samples.add(flow := table.flows.key(row), packet.signature, now)
        if table.is_untracked[row] and self._policy.allowed.networks:
            is_allowed = packet.flow.direction.source in self._policy.allowed
            self._allowed_share[row] += (is_allowed - self._allowed_share[row]) / SAMPLES_IN_A_SHARE
        if block := self._gathering.get(flow):
            self._blocks.keep_headers(block, packet, now)

    def watch(self, row: int, now: float, seconds: float) -> list[Command]:
        return self._samples.watch(row, now, seconds)

    def spares(self, row: int) -> bool:
        """Whether a flow must be left alone."""
        # Allowed sources pass a rule against untracked ones, which would then harm only others.
        is_mostly_allowed = self._allowed_share[row] > MOSTLY_ALLOWED
        return is_mostly_allowed or self._policy.spares(self._table.flows.key(row))

    def address_claimed(self, source: Source, now: float) -> list[Command]:
        return [
            command
            for block in self._blocks.at(source.port)
            for command in self._exemptions.exempt(source.address, block.rule, now)
        ]

    def respond(self, verdict: Verdict, samples_all: bool, now: float) -> list[Command]:
        """`samples_all` asks for samples of every flagged flow, as some models read headers."""
        commands: list[Command] = []
        for row in verdict.flagged:
            if samples_all or self._needs_samples(row, now):
                commands += self._samples.watch(row, now)
        for alert in verdict.alerts:
            commands += self._mitigate(alert, now)
        return commands

    def block_answered(self, serial: int, refusal: str | None, is_full: bool = False) -> None:
        block = self._blocks.answered(serial, refusal, is_full)
        if block and refusal:
            self._drops.unmark(block.rule)

    def port_down(self, port: Port) -> list[Command]:
        """Lift its rules against untracked sources: its flows are forgotten, so all now are."""
        theirs = [block for block in self._blocks.against_untracked() if block.rule.port == port]
        return [c for block in theirs for c in self._blocks.lift(block, "as its port went down")]

    def switch_lost(self, switch: int) -> None:
        """Remember its flows: without their entries, rules would take them for untracked."""
        table, ports = self._table, {block.rule.port for block in self._blocks.on(switch)}
        if flows := [table.flows.key(row) for port in ports for row in table.rows_at.get(port, ())]:
            self._kept_flows[switch] = flows
        self._blocks.forget_switch(switch)

    def switch_connected(self, switch: int, found: InstalledRules, now: float) -> list[Command]:
        """Give a switch its blocks back, and take over those that it still holds."""
        commands: list[Command] = []
        known = {block.rule for block in self._blocks.on(switch)}
        for rule in found.blocks.keys() - known:
            block = self._blocks.adopt(rule, found.blocks[rule], now)
            if self._config.settings.mode == "observe" or self._policy.spares_source(rule.sender):
                # Sent again first, so that the rule carries the cookie by which it is deleted.
                commands += self._blocks.send(block, now, 1)
                commands += self._blocks.lift(block, "as it is no longer wanted")
        flows = dict.fromkeys(found.flows + self._kept_flows.pop(switch, []))
        for flow in flows:
            commands += self._admission.count(flow, now)
        for block in self._blocks.on(switch):
            left = max(math.ceil(block.until - now), SECONDS_TO_DETECT_AGAIN)
            commands += self._blocks.send(block, now, left)
        for flow in flows:
            whole = Rule(flow.port, *flow.direction)
            for block in self._blocks.at(flow.port):
                if block.rule._replace(signature=whole.signature).covers(whole):
                    self._mark(block, flow, since=now - DRAIN_SECONDS)
                    self._icmp_errors.presume_refused(self._table.flows.number(flow), now)
        return commands

    def sweep(self, now: float) -> list[Command]:
        for flow, block in list(self._gathering.items()):
            if now - block.since > SECONDS_OF_HEADERS:
                self._blocks.announce_headers(self._gathering.pop(flow))
        self._blocks.expire(now)
        for block in self._blocks.against_untracked():
            self._exemptions.keep(block.rule, now)
        self._kept_flows = {s: flows for s, flows in self._kept_flows.items() if self._blocks.on(s)}
        return self._samples.expire(now)

    def _mitigate(self, alert: Alert, now: float) -> list[Command]:
        table, flow = self._table, alert.flow
        row = table.flows.number(flow)
        is_shared = bool(row) and self._needs_a_signature(row)
        if not row or (is_shared and not alert.is_proven_alone):
            return []
        if alert.is_refused and self._drops.blocked_until(row) <= now:
            # Errors drawn by one stream must not block another between the same two hosts.
            if self._may_have_changed(flow, row, now):
                return []
            port = self._samples.signature(flow, Counter.PLAIN, [], now).destination_port
            if not self._icmp_errors.may_concern(row, port):
                self._icmp_errors.forget(row)
                return []
        narrow = (b for b in self._blocks.at(flow.port) if b.rule.protocol is not None)
        its_blocks = [block for block in narrow if block.rule.flow == flow]
        dropped = [block.rule.signature for block in its_blocks]
        signature = self._samples.signature(flow, alert.counter, dropped, now)
        rule = rules.narrowest(flow, signature, is_shared)
        # Only where innocent packets may share the flow is a sample worth a delay.
        has_innocents = (
            self._tracker.conversations.is_established[row]
            or self._tracker.latest.is_misdirected[row]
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
            if replaced and not self._policy.spares_source(wider.sender):
                rule, block = wider, blocks.covering(wider)
                commands += self._absorb(
                    wider, [b for b in others if b.rule in replaced and b is not block], flow
                )
            elif rivals:
                weakest = min(rivals, key=lambda rival: (rival.is_enforced, rival.packet_rate))
                if weakest.is_enforced and self._config.settings.mode != "block":
                    return []
                if alert.packet_rate < RATE_OF_A_RIVAL * weakest.packet_rate < math.inf:
                    return []
                self._drops.unmark(weakest.rule)
                commands += blocks.lift(weakest, "to make room")
        counted = rule.flow if is_any(rule.source) else flow
        if block is None:
            reason = str(alert)
            if rule.source != alert.flow.direction.source:
                reason = f"{rule.sender}: too many like {reason}"
            block = blocks.open(rule, reason, now, alert)
            if is_any(rule.source):
                commands += self._exemptions.prepare(rule, now)
            if row := self._table.flows.number(counted):
                self._gathering.setdefault(counted, block)
                commands += self._samples.watch(row, now, SECONDS_OF_HEADERS)
        commands += blocks.renew(block, alert.packet_rate, now)
        self._mark(block, counted, block.since)
        return commands

    def _mark(self, block: Block, flow: Flow, since: float) -> None:
        if block.is_dropping:
            self._drops.mark(block.rule, flow, since, block.until)

    def _needs_samples(self, row: int, now: float) -> bool:
        table = self._table
        return bool(
            table.is_untracked[row]
            # A sample shows whether a lost receiver is still the one being sent to,
            or table.receiver_is_flooded[table.receiver[row]]
            # and whether the port that errors name still is.
            or (self._icmp_errors.errors[row] > 0 and self._drops.blocked_until(row) < now)
            or self._needs_a_signature(row)
        )

    def _needs_a_signature(self, row: int) -> bool:
        """Whether it is behind a shared port; or is a reflector, which is innocent anywhere."""
        is_reflector = bool(self._tracker.latest.is_misdirected[row])
        return is_reflector or self._hosts.is_shared(self._table.flows.key(row).port)

    def _may_have_changed(self, flow: Flow, row: int, now: float) -> bool:
        """Whether a flow is old enough to carry another stream, and its samples are too few."""
        has_a_past = now - self._table.installed_at[row] > SECONDS_OF_ONE_STREAM
        return bool(has_a_past) and self._samples.is_worth_waiting_for(flow, Counter.PLAIN, now)

    def _may_replace(self, block: Block) -> bool:
        """Never one that a person chose, nor one that drops for one that only proposes to."""
        return (
            not (block.is_manual or block.is_approved) and block.mode == self._config.settings.mode
        )

    def _absorb(self, wider: Rule, replaced: list[Block], latest: Flow) -> list[Command]:
        """Lift the rules that a wider one replaces, and untrack their sources if it needs that."""
        table, commands = self._table, []
        for block in replaced:
            commands += self._blocks.lift(block, "in favour of a wider rule")
        if is_any(wider.source):
            flows = {latest, *(block.rule.flow for block in replaced)}
            rows = [table.flows.number(flow) for flow in flows if not flow.is_aggregate]
            commands += self._admission.evict(np.array([row for row in rows if row], np.int64))
        return commands
