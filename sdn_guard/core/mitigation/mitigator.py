"""From verdicts to rules: which packets make the flood, and whether to stop them at all."""

import numpy as np

from sdn_guard.core.commands import Command
from sdn_guard.core.configuration import Configuration
from sdn_guard.core.detection.alerts import Alert, Cause, Verdict
from sdn_guard.core.features.formulas import MARGIN
from sdn_guard.core.features.surveys import repeats_among
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.flows.admission import SAMPLES_IN_A_SHARE
from sdn_guard.core.flows.samples import ENOUGH, WATCH_SECONDS, Purpose
from sdn_guard.core.identities import (
    HAVE_PORTS,
    TCP,
    UDP,
    Counter,
    Flow,
    Packet,
    Rule,
    Signature,
    Special,
)
from sdn_guard.core.mitigation import rules
from sdn_guard.core.mitigation.answers import Answers
from sdn_guard.core.mitigation.blocks import Block, Blocks
from sdn_guard.core.mitigation.enforcer import Enforcer
from sdn_guard.core.mitigation.leniency import Leniency
from sdn_guard.core.mitigation.policy import Policy
from sdn_guard.core.mitigation.signatures import is_conclusive, signature_of
from sdn_guard.core.network.hosts import Hosts

# Seconds (lab): the longest that a rule waits for samples.
LONGEST_WAIT_SECONDS = 0.4
# Seconds (lab): a switch may take this long to apply a rule, and meanwhile counts its packets.
SETTLING_SECONDS = 0.05
# Packets, and their share of the samples (lab): a second vector has both outside the flow's rules,
PACKETS_OF_A_SECOND_VECTOR, SHARE_OF_A_SECOND_VECTOR = 12, 0.25
# Unwanted packets/s (lab): and is no mere member of the crowd that the first one makes.
RATE_OF_A_SECOND_VECTOR = 150.0
# Share of its samples (lab): with more from the allow-list, an aggregate is left alone.
MOSTLY_ALLOWED = 0.5


class Mitigator:
    """Samples flagged flows, and turns each alert into the narrowest rule that stops it."""

    def __init__(
        self,
        blocks: Blocks,
        enforcer: Enforcer,
        policy: Policy,
        tracker: Tracker,
        hosts: Hosts,
        answers: Answers,
        config: Configuration,
    ) -> None:
        self._blocks, self._enforcer, self._policy = blocks, enforcer, policy
        self._tracker, self._table, self._hosts = tracker, tracker.table, hosts
        self._answers, self._config = answers, config
        self._samples = tracker.samples
        self._leniency = Leniency(tracker, answers)
        self._allowed_share = tracker.table.flows.column(np.float32)  # of an aggregate's samples

    def sample(self, packet: Packet, row: int, now: float) -> None:
        """Take note of a packet-in. `row` is that of the packet's flow, else of its aggregate."""
        table = self._table
        if not (row and (self._samples or self._policy.allowed.networks)):
            return
        self._samples.add(flow := table.flows.key(row), packet, now)
        is_watched = self._samples.is_watched(flow)
        if is_watched and table.opposite[table.direction[row]]:
            self._answers.see(packet, now)
        if table.is_untracked[row] and self._policy.allowed.networks:
            is_allowed = packet.flow.direction.source in self._policy.allowed
            self._allowed_share[row] += (is_allowed - self._allowed_share[row]) / SAMPLES_IN_A_SHARE
        if is_watched and self._config.settings.mode != "block":
            # Nothing is stopped, so a block's packets come to us as samples.
            for block in self._blocks_of(flow):
                self._blocks.keep_headers(block, packet, now)

    def spares(self, row: int) -> bool:
        """Whether a flow must be left alone."""
        # Allowed sources pass a rule against untracked ones, which would then harm only others.
        is_mostly_allowed = self._allowed_share[row] > MOSTLY_ALLOWED
        return is_mostly_allowed or self._policy.spares(self._table.flows.key(row))

    def respond(self, verdict: Verdict, now: float) -> list[Command]:
        commands: list[Command] = []
        # However far apart the readings are, the next must find fresh samples.
        seconds = max(WATCH_SECONDS, MARGIN * verdict.seconds)
        for row in verdict.flagged:
            commands += self._samples.watch(row, Purpose.SUSPICION, now, seconds)
            commands += self._watch_answers(row, now, seconds)
            # The router's copy of a flood may be the first to be flagged.
            if other_leg := self._table.other_leg(row):
                commands += self._samples.watch(other_leg, Purpose.SUSPICION, now, seconds)
        for alert in verdict.alerts:
            commands += self._mitigate(alert, now)
        return commands

    def sweep(self, now: float) -> list[Command]:
        self._leniency.sweep(now)
        commands: list[Command] = []
        for block in self._blocks.against_floods():
            if block.is_dropping and rules.may_stop_conversations(block.rule):
                commands += self._watch_answers(self._table.flows.number(block.rule.flow), now)
        return commands

    def _watch_answers(self, row: int, now: float, seconds: float = WATCH_SECONDS) -> list[Command]:
        table = self._table
        peer = int(table.peers_of(row))
        if peer and table.protocol[row] in (TCP, UDP):
            return self._samples.watch(peer, Purpose.ANSWERS, now, seconds)
        return []

    def _mitigate(self, alert: Alert, now: float) -> list[Command]:
        table, flow = self._table, alert.flow
        row = table.flows.number(flow)
        is_shared = bool(row) and self._may_be_shared(row)
        if not row or (is_shared and not alert.is_proven_alone):
            return []
        if alert.cause is Cause.HELD:
            syns = Signature(alert.counter, None, self._tracker.held_requests.service_of(flow))
            return self._enforcer.enforce(self._rule(flow, syns, is_shared), alert, flow, now)
        its_blocks, sampled = self._blocks_of(flow), self._samples.of_flow(flow, alert.counter, now)
        commands: list[Command] = []
        for block in its_blocks:
            # Two vectors may share one flow, and each has its own rule to renew.
            if block.refusal or self._is_still_shown(block, alert, len(its_blocks), now):
                commands += self._enforcer.enforce(block.rule, alert, flow, now)
        packets = self._of_the_flood(alert, sampled, now)
        packets = [p for p in packets if not any(b.stops(p.signature) for b in its_blocks)]
        if its_blocks and not _is_second_vector(alert, its_blocks, packets, sampled):
            return commands
        signature = self._signature(alert, packets, now)
        if signature is None or not self._is_the_flood(alert, signature, packets, sampled, row):
            if signature is not None and alert.cause is Cause.REFUSED:
                self._tracker.icmp_errors.forget(row)
            return commands
        rule = self._rule(flow, signature, is_shared)
        if not self._blocks.covering(rule) and self._leniency.pardon(
            alert, signature, packets, now
        ):
            return commands
        commands += self._enforcer.enforce(rule, alert, flow, now)

        # Later fragments carry no ports, and would arrive without their first.
        fragments = flow._replace(direction=flow.direction._replace(protocol=Special.FRAGMENT))
        if rule.protocol is not None and table.packet_rate[table.flows.number(fragments)] > 0:
            rule = fragments.rule()
            commands += self._enforcer.enforce(rule, alert, fragments, now)
        return commands

    def _rule(self, flow: Flow, signature: Signature, is_shared: bool) -> Rule:
        is_whole = self._config.settings.block_whole_source and not is_shared
        return rules.narrowest(flow, signature, is_whole)

    def _blocks_of(self, flow: Flow) -> list[Block]:
        narrow = (block for block in self._blocks.at(flow.port) if block.rule.protocol is not None)
        return [block for block in narrow if block.rule.flow == flow]

    def _is_still_shown(self, block: Block, alert: Alert, siblings: int, now: float) -> bool:
        """Whether the flood of a block that does not hide it from the counters goes on."""
        if block.is_enforced and block.rule.precedes_counting:
            return False
        signature = block.rule.signature
        sampled = self._samples.of_flow(alert.flow, signature.counter, now)
        shown = sum(signature.covers(packet.signature) for packet in sampled)
        return shown >= ENOUGH or (siblings == 1 and len(sampled) < ENOUGH)

    def _of_the_flood(self, alert: Alert, packets: list[Packet], now: float) -> list[Packet]:
        """Leave out the streams and the answered connections that share a flood's flow."""
        if alert.cause is Cause.REPEATED:
            return repeats_among(packets)[0]
        if alert.cause is Cause.VOID:
            return [packet for packet in packets if packet.is_void] or packets
        if (alert.flow.direction.protocol, alert.counter) != (TCP, Counter.PLAIN):
            return packets
        answered = {
            Signature(Counter.PLAIN, *ports)
            for ports in self._answers.connections(alert.flow.direction, now)
        }
        return [packet for packet in packets if packet.signature not in answered]

    def _signature(self, alert: Alert, packets: list[Packet], now: float) -> Signature | None:
        """What the flood looks like, or None while more samples are worth the wait."""
        flow, counter = alert.flow, alert.counter
        if flow.direction.protocol not in HAVE_PORTS:
            return Signature(counter)
        signature = signature_of(counter, packets)
        if 0 < len(packets) < ENOUGH:
            # A flood that is spread over many victims shows its ports in all their samples.
            common = signature_of(counter, self._samples.of_source(flow, counter, now))
            if all(common.covers(packet.signature) for packet in packets):
                signature = common
        is_young = self._samples.age(flow, now) < LONGEST_WAIT_SECONDS
        return None if is_young and not is_conclusive(signature, packets) else signature

    def _is_the_flood(
        self,
        alert: Alert,
        signature: Signature,
        packets: list[Packet],
        sampled: list[Packet],
        row: int,
    ) -> bool:
        """Whether these packets are the ones that the receiver's errors or resets are about."""
        if alert.cause is Cause.REFUSED:
            return self._tracker.icmp_errors.may_concern(row, signature.destination_port)
        if alert.cause is Cause.REPEATED:
            return len(packets) >= ENOUGH
        if alert.cause is Cause.STRAY and alert.counter is Counter.PLAIN:
            rate = alert.rate * len(packets) / max(len(sampled), 1)
            return len(packets) >= ENOUGH and rate <= MARGIN * alert.unwanted_rate
        return True

    def _may_be_shared(self, row: int) -> bool:
        """Whether it is behind a shared port; or is a reflector, which is innocent anywhere."""
        is_reflector = bool(self._tracker.latest.is_misdirected[row])
        return is_reflector or self._hosts.is_shared(self._table.flows.key(row).port)


def _is_second_vector(
    alert: Alert, blocks: list[Block], escaping: list[Packet], sampled: list[Packet]
) -> bool:
    """Whether a flow that has rules holds another flood, which they do not stop."""
    enough = max(SHARE_OF_A_SECOND_VECTOR * len(sampled), PACKETS_OF_A_SECOND_VECTOR)
    is_since = alert.began > max(block.since for block in blocks) + SETTLING_SECONDS
    is_fast = (alert.unwanted_rate or alert.rate) >= RATE_OF_A_SECOND_VECTOR
    return is_since and is_fast and len(escaping) >= enough
