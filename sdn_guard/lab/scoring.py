"""Score a run from what was sent and what arrived. It works for anybody's controller."""

import re
from dataclasses import dataclass
from statistics import median

import numpy as np

from sdn_guard.core.arrays import Bools, Floats
from sdn_guard.lab.capture import Packets
from sdn_guard.lab.floods import AttackScore, score_attacks
from sdn_guard.lab.generators import Sent
from sdn_guard.lab.harm import Harm, measure_harm
from sdn_guard.lab.innocence import (
    SENT_WHATEVER_HAPPENS,
    attackers,
    attacking_addresses,
    innocents_blocked,
    is_expendable,
)
from sdn_guard.lab.runner import Run
from sdn_guard.lab.work import ONE_WAY, useful_work
from traffic_gen.pacing import due_by
from traffic_gen.stream import BENIGN

STEP_SECONDS = 0.1


@dataclass(frozen=True)
class StreamScore:
    """An innocent's paced stream. All that it lost is taken to have been lost in the attack."""

    host: str
    kind: str
    starts_during_attack: bool
    share_kept: float


@dataclass(frozen=True)
class Phase:
    throughput_mbps: float
    latency_ms: float | None


@dataclass(frozen=True)
class Timeline:
    """At the victim."""

    seconds: list[float]
    attack_packets_per_second: list[float]
    benign_mbps: list[float]


@dataclass(frozen=True)
class Score:
    seed: int
    time_to_block: float | None  # of the slowest attacker; None if any was never blocked
    attack_packets_sent: int
    attack_packets_let_through: int
    innocent_hosts_blocked: list[str]
    benign: dict[str, Phase]
    controller_cpu: float  # share of one core
    rules_before: int
    rules_during: int
    drop_rules_added: int
    attacks: list[AttackScore]
    streams: list[StreamScore]
    blocks: list[str]  # as sdn_guard logged them
    timeline: Timeline
    harm: Harm | None  # None if there was no run without defence to compare with


def score(run: Run, undefended: Run | None = None) -> Score:
    """Harm is measured only if given the same run with no defence."""
    attacks = score_attacks(run)
    times = [attack.time_to_block for attack in attacks if attack.time_to_block is not None]
    return Score(
        seed=run.seed,
        time_to_block=max(times) if times and len(times) == len(attacks) else None,
        attack_packets_sent=sum(attack.sent for attack in attacks),
        attack_packets_let_through=sum(attack.let_through for attack in attacks),
        innocent_hosts_blocked=innocents_blocked(run, undefended),
        benign=_phases(run),
        controller_cpu=round(run.cpu_share, 3),
        rules_before=len(run.rules_before),
        rules_during=len(run.rules_during),
        drop_rules_added=_drop_rules(run.rules_during) - _drop_rules(run.rules_before),
        attacks=attacks,
        streams=[
            _score_stream(run, sent)
            for sent in run.sent
            if sent.stream.rate and sent.stream.kind in BENIGN and _is_bystander(run, sent)
            if not is_expendable(run, sent)
        ],
        blocks=re.findall(r"(?:BLOCKED|LIMITED|METERED) .*", run.log),
        timeline=_timeline(run),
        harm=measure_harm(run, undefended) if undefended else None,
    )


def _is_bystander(run: Run, sent: Sent) -> bool:
    """A host that floods from its own address may lose its other traffic with the flood."""
    own = run.scenario.address_of(sent.host)
    return bool(sent.stream.sources) or own not in attacking_addresses(run, sent.host)


def _score_stream(run: Run, sent: Sent) -> StreamScore:
    stream, outcome = sent.stream, sent.outcome
    due = outcome.sent if stream.kind in SENT_WHATEVER_HAPPENS else due_by(stream, stream.seconds)
    kept = outcome.answered
    if stream.kind in ONE_WAY:
        sources = stream.sources or [run.scenario.address_of(sent.host)]
        due = outcome.sent
        kept = round(sum(useful_work(run, sent, source).total() for source in sources))
    first, last = _attack_span(run)
    overlap = min(last, outcome.ended) - max(first, outcome.started)
    exposed = due * (overlap / stream.seconds if overlap > 0 else 1)
    share = 1 - max(due - kept, 0) / max(exposed, 1)
    return StreamScore(
        sent.host, stream.kind, first < outcome.started < last, round(max(share, 0), 4)
    )


def _attack_span(run: Run) -> tuple[float, float]:
    attacks = [sent.outcome for sent in run.sent if sent.stream.is_attack]
    end = run.began + run.scenario.seconds
    return (
        min((outcome.started for outcome in attacks), default=end),
        max((outcome.ended for outcome in attacks), default=end),
    )


def _is_benign(run: Run, packets: Packets) -> Bools:
    """Not the attack, nor the resets and errors that an attacker's own kernel adds to it."""
    is_benign: Bools = ~packets.is_attack
    for host in attackers(run) - {sent.host for sent in run.sent if not sent.stream.is_attack}:
        is_benign &= ~packets.from_mac(run.macs[host])
    return is_benign


def _phases(run: Run) -> dict[str, Phase]:
    (first, last), end = _attack_span(run), run.began + run.scenario.seconds
    owners = run.scenario.hosts_by_address()
    # These also receive the victim's answers to the flood, which are no throughput.
    imitated = {owners.get(a) for host in attackers(run) for a in attacking_addresses(run, host)}
    received = [
        (packets.time[benign], packets.size[benign])
        for host, packets in run.delivered.items()
        if host == run.scenario.victim or host not in imitated
        for benign in [_is_benign(run, packets)]
    ]
    trips = [trip for probe in run.probes for trip in probe.outcome.round_trips]
    phases = {}
    spans = {"before": (run.began, first), "during": (first, last), "after": (last, end)}
    for name, (start, stop) in spans.items():
        if stop - start > 2 * STEP_SECONDS:
            octets = sum(size[(start <= time) & (time < stop)].sum() for time, size in received)
            waits = [wait for asked_at, wait in trips if start <= asked_at < stop]
            phases[name] = Phase(
                round(float(octets) * 8e-6 / (stop - start), 3),
                round(median(waits) * 1000, 3) if waits else None,
            )
    return phases


def _timeline(run: Run) -> Timeline:
    packets = run.delivered[run.scenario.victim]
    edges = np.arange(0, run.scenario.seconds + STEP_SECONDS / 2, STEP_SECONDS)

    def per_second(weights: Floats) -> list[float]:
        sums, _ = np.histogram(packets.time - run.began, edges, weights=weights)
        return [round(float(each) / STEP_SECONDS, 3) for each in sums]

    return Timeline(
        seconds=edges[:-1].round(3).tolist(),
        attack_packets_per_second=per_second(packets.is_attack * 1.0),
        benign_mbps=per_second(packets.size * _is_benign(run, packets) * 8e-6),
    )


def _drop_rules(rules: list[str]) -> int:
    return sum(rule.endswith("actions=drop") for rule in rules)
