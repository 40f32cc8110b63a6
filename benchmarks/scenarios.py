"""Every shipped scenario, over IPv4 and IPv6, against its target.

SCENARIOS picks some by name, and IP_VERSIONS=4 or 6 only one of the two.
"""

import os
import re
from collections.abc import Callable, Iterator

from benchmarks.results import Result
from sdn_guard.lab.innocence import attackers
from sdn_guard.lab.runner import NO_DEFENCE, Defence, run_scenario
from sdn_guard.lab.sandbox import Datapath
from sdn_guard.lab.scenario import Scenario, load_scenario, shipped_names
from sdn_guard.lab.scoring import Score, score
from sdn_guard.output.text import quietly

SLOW = ("slow-attackers", "carpet-bombing", "ramp", "uplink-many")
UNDER_150_A_SECOND = ("slow-syn", "smurf")
NO_TARGET = ("http-flood",)
HOLDING_WORKERS = ("slowloris",)
REPORTED = ("table-filling",)
RATE_LIMITED = ("silent-port",)
HARMLESS = (
    *("web-outage", "backend-outage", "collector-outage", "resolver-outage", "link-failure"),
    *("nmap-scan", "firewalled-scan", "ping-f", "broadcast-stream", "many-pings", "slow-server"),
    *("port-move", "one-way-path", "nat-sweep", "routed-sweep", "shared-link"),
)
MOSTLY_STOPPED = (
    *("pausing-flood", "honest-then-flood", "beside-connection", "rising-acks", "flapping-link"),
    "routed-spoofing",
)


def run(
    datapath: Datapath = "user", adapt: Callable[[Scenario], Scenario] = lambda same: same
) -> Iterator[Result]:
    for name in os.environ.get("SCENARIOS", "").split() or shipped_names():
        for version in os.environ.get("IP_VERSIONS", "4 6").split():
            scenario = adapt(load_scenario(name))
            chosen = {"ipv6": version == "6", "datapath": datapath}
            title = f"{name}, IPv{version}, {datapath} datapath"
            yield _play(name, title, scenario.model_copy(update=chosen))


def _play(name: str, title: str, scenario: Scenario) -> Result:
    defended = run_scenario(scenario, 0, Defence(), quietly)
    if name in HARMLESS + MOSTLY_STOPPED:
        return _judge_harm(title, score(defended, run_scenario(scenario, 0, NO_DEFENCE, quietly)))
    if name in REPORTED:
        reported = set(re.findall(r"CHURN at (.*?):", defended.log))
        said = f"reported: {', '.join(sorted(reported)) or 'nothing'}"
        return Result(title, said, "each port", len(reported) == len(attackers(defended)))
    result = score(defended)
    if scenario.datapath == "kernel" and result.attacks and name not in RATE_LIMITED + NO_TARGET:
        return _judge_outcome(title, result)
    return _judge(name, title, result)


def _judge_outcome(title: str, result: Score) -> Result:
    """With no deadline, since the emulator keeps none."""
    times = [attack.time_to_block for attack in result.attacks]
    innocents = result.innocent_hosts_blocked
    said = f"stopped after {times} s; innocents blocked: {', '.join(innocents) or 'none'}"
    is_met = None not in times and not innocents
    return Result(title, said, "all stopped, no innocent blocked", is_met)


def _judge_harm(title: str, result: Score) -> Result:
    """Every honest stream must survive, an attacker's too, and every flood be stopped."""
    assert result.harm
    judged = [stream for stream in result.harm.streams if not stream.expendable]
    said = [f"{a.share_stopped:.1%} of {a.kind} stopped" for a in result.attacks]
    said += [
        f"harmed: {', '.join(result.harm.harmed_hosts) or 'none'}",
        f"at worst, {min(judged, key=lambda stream: stream.share_kept)}",
    ]
    is_stopped = all(attack.share_stopped >= 0.95 for attack in result.attacks)
    target = "95% stopped, 95% kept" if result.attacks else "95% kept"
    return Result(title, "; ".join(said), target, is_stopped and not result.harm.losses)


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
    if name in RATE_LIMITED:
        actions = [line.split(":")[0].split(" at ")[0] for line in result.blocks]
        is_met = len(actions) == 1 and actions[0].startswith("METERED") and not innocents
        return Result(title, "; ".join([*actions, *said]), "only the one rate-limited", is_met)
    if name in NO_TARGET:
        shares = [f"{attack.share_stopped:.0%} stopped" for attack in result.attacks]
        return Result(title, "; ".join([*shares, *said]), "no innocent blocked", not innocents)
    if name in HOLDING_WORKERS:
        return Result(title, "; ".join(said), "95% kept", kept >= 0.95 and not innocents)
    if name in UNDER_150_A_SECOND:
        times = [attack.time_to_block for attack in result.attacks]
        is_met = all(time is not None and time <= 5 for time in times)
        is_met &= kept >= 0.95 and not innocents
        return Result(
            title, "; ".join([f"stopped after {times} s", *said]), "5 s, 95% kept", is_met
        )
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
