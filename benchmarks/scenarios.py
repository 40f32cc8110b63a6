"""Every shipped scenario, over IPv4 and IPv6, against its deadline."""

import os
from collections.abc import Iterator

from benchmarks.results import Result
from sdn_guard.lab.runner import Defence, run_scenario
from sdn_guard.lab.scenario import load_scenario, shipped_names
from sdn_guard.lab.scoring import Score, score
from sdn_guard.output.text import quietly

SLOW = ("slow-attackers", "carpet-bombing", "ramp", "uplink-many")
METERED = ("silent-port",)


def run() -> Iterator[Result]:
    for name in os.environ.get("SCENARIOS", "").split() or shipped_names():
        yield from (_play(name, ipv6) for ipv6 in (False, True))


def _play(name: str, ipv6: bool) -> Result:
    scenario = load_scenario(name).model_copy(update={"ipv6": ipv6})
    result = score(run_scenario(scenario, 0, Defence(), quietly))
    return _judge(name, f"{name}, IPv{6 if ipv6 else 4}", result)


def _judge(name: str, title: str, result: Score) -> Result:
    old, new = (
        [s for s in result.streams if s.starts_during_attack == late] for late in (False, True)
    )
    kept = min((stream.share_kept for stream in old), default=1.0)
    innocents = result.innocent_hosts_blocked
    said = [f"innocents blocked: {', '.join(innocents) or 'none'}", f"worst stream kept {kept:.1%}"]
    said += [f"new {stream.kind} clients served {stream.share_kept:.0%}" for stream in new]
    if not result.attacks:
        return Result(title, "; ".join(said), "nothing blocked", not (innocents or result.blocks))
    if name in METERED:
        actions = [line.split(":")[0].split(" at ")[0] for line in result.blocks]
        is_met = len(actions) == 1 and actions[0].startswith("METERED") and not innocents
        return Result(title, "; ".join([*actions, *said]), "only the one metered", is_met)
    deadline = "3" if name in SLOW else "1"
    stopped = 1 - max(attack.share_let_through_after[deadline] for attack in result.attacks)
    how_fast = "" if result.time_to_block is None else f", all after {result.time_to_block:.2f} s"
    rules = f"{result.drop_rules_added} drop rule(s)"
    return Result(
        title,
        "; ".join([f"{stopped:.2%} stopped after {deadline} s{how_fast}", rules, *said]),
        "99% stopped, 95% kept",
        stopped >= 0.99 and kept >= 0.95 and not innocents,
    )
