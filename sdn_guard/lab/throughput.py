"""What was delivered over time. A run's chart and its table count the same packets."""

from dataclasses import dataclass
from statistics import median

import numpy as np

from sdn_guard.core.arrays import Bools, Floats
from sdn_guard.lab.capture import Packets
from sdn_guard.lab.floods import AttackScore, attack_arrivals
from sdn_guard.lab.innocence import attackers, attacking_addresses
from sdn_guard.lab.runner import Run

STEP_SECONDS = 0.1


@dataclass(frozen=True)
class Phase:
    """Before, during or after the attack. Times are seconds into the run."""

    throughput_mbps: float
    latency_ms: float | None
    began: float
    ended: float


@dataclass(frozen=True)
class Timeline:
    seconds: list[float]
    attack_packets_per_second: list[float]  # at the attacks' targets
    benign_mbps: list[float]
    benign_counted_at: list[str]  # hosts
    stopped_at: float | None  # when the last attack fell to a trickle, if all of them did


def attack_span(run: Run) -> tuple[float, float]:
    attacks = [sent.outcome for sent in run.sent if sent.stream.is_attack]
    end = run.began + run.scenario.seconds
    return (
        min((outcome.started for outcome in attacks), default=end),
        max((outcome.ended for outcome in attacks), default=end),
    )


def phases(run: Run) -> dict[str, Phase]:
    (first, last), end = attack_span(run), run.began + run.scenario.seconds
    times, megabits = _benign_arrivals(run)
    trips = [trip for probe in run.probes for trip in probe.outcome.round_trips]
    found = {}
    spans = {"before": (run.began, first), "during": (first, last), "after": (last, end)}
    for name, (start, stop) in spans.items():
        if stop - start > 2 * STEP_SECONDS:
            delivered = float(megabits[(start <= times) & (times < stop)].sum())
            waits = [wait for asked_at, wait in trips if start <= asked_at < stop]
            found[name] = Phase(
                throughput_mbps=round(delivered / (stop - start), 3),
                latency_ms=round(median(waits) * 1000, 3) if waits else None,
                began=round(start - run.began, 3),
                ended=round(stop - run.began, 3),
            )
    return found


def timeline(run: Run, attacks: list[AttackScore]) -> Timeline:
    edges = np.arange(0, run.scenario.seconds + STEP_SECONDS / 2, STEP_SECONDS)

    def per_second(times: Floats, weights: Floats | None = None) -> list[float]:
        sums, _ = np.histogram(times - run.began, edges, weights=weights)
        return [round(float(each) / STEP_SECONDS, 3) for each in sums]

    arrivals = attack_arrivals(run)
    stops = [
        float(times.min()) + attack.time_to_block - run.began
        for attack, times in zip(attacks, arrivals, strict=True)
        if attack.time_to_block is not None and len(times)
    ]
    is_stopped = stops and all(attack.time_to_block is not None for attack in attacks)
    return Timeline(
        seconds=edges[:-1].round(3).tolist(),
        attack_packets_per_second=per_second(np.concatenate([np.empty(0), *arrivals])),
        benign_mbps=per_second(*_benign_arrivals(run)),
        benign_counted_at=_benign_receivers(run),
        stopped_at=round(max(stops), 3) if is_stopped else None,
    )


def _benign_receivers(run: Run) -> list[str]:
    owners = run.scenario.hosts_by_address()
    # These also receive the victim's answers to the flood, which are no throughput.
    imitated = {owners.get(a) for host in attackers(run) for a in attacking_addresses(run, host)}
    return [host for host in run.delivered if host == run.scenario.victim or host not in imitated]


def _benign_arrivals(run: Run) -> tuple[Floats, Floats]:
    """Each packet's time, and its size in megabits."""
    times, megabits = [], []
    for host in _benign_receivers(run):
        packets = run.delivered[host]
        is_benign = _is_benign(run, packets)
        times.append(packets.time[is_benign])
        megabits.append(packets.size[is_benign] * 8e-6)
    return np.concatenate(times), np.concatenate(megabits)


def _is_benign(run: Run, packets: Packets) -> Bools:
    """Not the attack, nor the resets and errors that an attacker's own kernel adds to it."""
    is_benign: Bools = ~packets.is_attack
    for host in attackers(run) - {sent.host for sent in run.sent if not sent.stream.is_attack}:
        is_benign &= ~packets.from_mac(run.macs[host])
    return is_benign
