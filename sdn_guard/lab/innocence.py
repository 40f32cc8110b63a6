"""Who attacked in a run, and which of the others were cut off."""

from collections.abc import Sequence

import numpy as np

from sdn_guard.lab.controller import logged_blocks
from sdn_guard.lab.generators import Sent
from sdn_guard.lab.parts import Stop
from sdn_guard.lab.runner import Run

# An innocent is cut off if a stream that it keeps sending stops arriving for this long.
CUT_OFF_SECONDS = 1.0
SENT_WHATEVER_HAPPENS = ("ping", "dns", "voice", "video", "metrics", "quic", "tunnel")


def innocents_blocked(run: Run, undefended: Run | None = None) -> list[str]:
    if not run.scenario.has_useless_traffic:
        return sorted(_cut_off(run) | _logged_as_blocked(run))
    # Here a rule may be harmless, and a host may be cut off by the scenario's own events.
    if undefended:
        return sorted(_cut_off(run) - _cut_off(undefended))
    return sorted(_cut_off(run, excused=_while_unplugged(run)))


def attackers(run: Run) -> set[str]:
    return {sent.host for sent in run.sent if sent.stream.is_attack}


def attacking_addresses(run: Run, host: str) -> set[str]:
    own = run.scenario.address_of(host)
    return {
        address
        for sent in run.sent
        if sent.host == host and sent.stream.is_attack
        for address in sent.stream.sources or [own]
    }


def is_innocent(run: Run, host: str, address: str) -> bool:
    """An attacker is not, but other addresses behind its port may be."""
    if address == run.scenario.address_of(host):
        return host not in attackers(run)
    is_own = run.scenario.hosts_by_address().get(address) == host
    return is_own and address not in attacking_addresses(run, host)


def is_expendable(run: Run, sent: Sent) -> bool:
    return sent.entry is not None and run.scenario.traffic[sent.entry].expendable


def name_of(run: Run, host: str, address: str) -> str:
    return host if address == run.scenario.address_of(host) else address


def _while_unplugged(run: Run) -> list[float]:
    """Frequent moments of each event that takes a link down."""
    spans = [(o.began, o.back) for o in run.outages if not isinstance(o.event, Stop)]
    steps = (np.arange(began, min(back, run.scenario.seconds), 0.1) for began, back in spans)
    return [run.began + float(moment) for each in steps for moment in each]


def _cut_off(run: Run, excused: Sequence[float] = ()) -> set[str]:
    """No gap in a stream is counted across the `excused` moments."""
    owners, names = run.scenario.hosts_by_address(), set()
    for sent in run.sent + run.probes:
        stream = sent.stream
        if stream.kind not in SENT_WHATEVER_HAPPENS or stream.shape != "steady":
            continue
        if is_expendable(run, sent):
            continue
        sources = stream.sources or (run.scenario.address_of(sent.host),)
        spacing = len(sources) * len(stream.targets) / stream.rate if stream.rate else 0
        for source in (each for each in sources if is_innocent(run, sent.host, each)):
            for receiver in {owners[target] for target in stream.targets if target in owners}:
                mine = run.arrived_from(sent.host, source, receiver)
                span = sent.outcome.started, sent.outcome.ended
                times = np.append(run.delivered[receiver].time[mine], excused).clip(*span)
                longest = np.diff(np.sort(np.concatenate([span, times]))).max()
                if longest >= CUT_OFF_SECONDS + 2 * spacing:
                    names.add(name_of(run, sent.host, source))
    return names


def _logged_as_blocked(run: Run) -> set[str]:
    """Our own controller also answers for blocks that the packets happened not to show."""
    hosts = run.scenario.hosts_by_port()
    return {
        name_of(run, hosts[block.port], block.address)
        for block in logged_blocks(run.log)
        if block.port in hosts
        if hosts[block.port] not in attackers(run)
        or is_innocent(run, hosts[block.port], block.address)
    }
