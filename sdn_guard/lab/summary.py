"""Scores in words, for the terminal and the report."""

from collections.abc import Sequence
from statistics import median

from sdn_guard.lab.scoring import Score


def describe(score: Score) -> dict[str, str]:
    lines = {}
    if score.attacks:
        never = [attack.host for attack in score.attacks if attack.time_to_block is None]
        lines["Time to block"] = (
            f"never blocked: {', '.join(dict.fromkeys(never))}"
            if never
            else f"{score.time_to_block:.2f} s from the first packet delivered to the flood's last"
        )
        lines["Attack packets let through"] = (
            f"{score.attack_packets_let_through:,} ({score.attack_packets_sent:,} sent)"
        )
        least = min(score.attacks, key=lambda attack: attack.share_stopped)
        which = f" of the least stopped, {least.kind} from {least.host}" * (len(score.attacks) > 1)
        lines["Share of the flood stopped"] = f"{least.share_stopped:.1%}{which}"
    lines["Innocent hosts blocked"] = ", ".join(score.innocent_hosts_blocked) or "none"
    if score.harm:
        lines["Innocent hosts harmed"] = ", ".join(score.harm.harmed_hosts) or "none"
        if judged := [stream for stream in score.harm.streams if not stream.expendable]:
            lines["Least useful work kept"] = str(min(judged, key=lambda each: each.share_kept))
    for name, phase in score.benign.items():
        latency = (
            "no answers" if phase.latency_ms is None else f"{phase.latency_ms:.2f} ms round trip"
        )
        title = f"Benign traffic {name}" if score.attacks else "Benign traffic"
        lines[title] = f"{phase.throughput_mbps:,.1f} Mbit/s, {latency}"
    for title, is_new in (("Worst-served stream", False), ("Worst-served newcomer", True)):
        if streams := [each for each in score.streams if each.starts_during_attack == is_new]:
            worst = min(streams, key=lambda each: each.share_kept)
            lines[title] = f"{worst.kind} from {worst.host} kept {worst.share_kept:.1%}"
    lines["Controller CPU"] = f"{score.controller_cpu:.0%} of a core"
    lines["Rules used"] = (
        f"{score.rules_during:,} ({score.rules_before:,} at the start; "
        f"{score.drop_rules_added} added to drop)"
    )
    return lines


def overall(scores: Sequence[Score]) -> dict[str, object]:
    times = [score.time_to_block for score in scores if score.time_to_block is not None]
    harmed = [bool(score.harm.harmed_hosts) for score in scores if score.harm]
    return {
        "runs": len(scores),
        "runs_with_every_attack_blocked": len(times),
        "median_time_to_block": round(median(times), 3) if times else None,
        "slowest_time_to_block": max(times, default=None),
        "runs_with_an_innocent_blocked": sum(bool(s.innocent_hosts_blocked) for s in scores),
        "runs_with_an_innocent_harmed": sum(harmed) if harmed else None,
    }


def as_text(scores: Sequence[Score]) -> str:
    lines = []
    for score in scores:
        lines += ["", f"Seed {score.seed}"] if len(scores) > 1 else [""]
        lines += score.blocks
        lines += [f"HARM {stream}" for stream in score.harm.losses] if score.harm else []
        lines += [f"{title:28}{text}" for title, text in describe(score).items()]
    if len(scores) > 1:
        lines += ["", "Overall"]
        for name, value in overall(scores).items():
            lines.append(
                f"{name.replace('_', ' ').capitalize():32}{'-' if value is None else value}"
            )
    return "\n".join(lines)
