"""The narrowest rule that stops a flood, and the wider one that serves when there are too many."""

from collections.abc import Sequence

from sdn_guard.core.identities import RESOLUTION, Counter, Flow, Rule, Signature, any_like, is_any

# Rules at one port (lab): past this many, one source's rules become one, and so do one victim's.
VICTIMS_BEFORE_WIDENING, SOURCES_BEFORE_WIDENING = 8, 64


def narrowest(flow: Flow, signature: Signature, port_is_shared: bool) -> Rule:
    """Behind a shared port an address may be spoofed, or be many hosts' NAT."""
    source, destination, protocol = flow.direction
    is_own_address = not (port_is_shared or is_any(source) or not any(source))
    if is_own_address and protocol not in RESOLUTION:
        return Rule(flow.port, source, any_like(source), None)
    return Rule(flow.port, source, destination, protocol, signature)


def widened(rule: Rule, others: Sequence[Rule], is_full: bool) -> tuple[Rule, list[Rule]]:
    """A rule that also stands for some of the port's other rules, and those rules."""
    if rule.protocol is None:
        return rule, []
    anyone = any_like(rule.source)
    alike = [o for o in others if o.protocol == rule.protocol and any_like(o.source) == anyone]
    same_source = [other for other in alike if other.source == rule.source]
    same_victim = [other for other in alike if other.destination == rule.destination]
    for group, enough, wider in (
        (same_source, VICTIMS_BEFORE_WIDENING, rule._replace(destination=anyone)),
        (same_victim, SOURCES_BEFORE_WIDENING, rule._replace(source=anyone)),
    ):
        # A rule against one aggregate's untracked sources must not spread to another's.
        if len(group) >= (1 if is_full else enough) and not is_any(rule.source):
            signatures = [each.signature for each in (rule, *group)]
            return wider._replace(signature=_common(signatures)), group
    return rule, []


def _common(signatures: Sequence[Signature]) -> Signature:
    counters, source_ports, destination_ports = map(set, zip(*signatures, strict=True))
    return Signature(
        counters.pop() if len(counters) == 1 else Counter.PLAIN,
        source_ports.pop() if len(source_ports) == 1 else None,
        destination_ports.pop() if len(destination_ports) == 1 else None,
    )
