"""Note in the flow table which flows are being dropped, so that the features allow for it."""

from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import Flow, Rule, Source
from sdn_guard.core.mitigation.blocks import Block
from sdn_guard.core.mitigation.exemptions import aggregate_for

DRAIN_SECONDS = 0.5  # replies to a flood go on for a moment after its block


def mark(table: FlowTable, block: Block, flow: Flow, since: float) -> None:
    span = since + DRAIN_SECONDS, block.until
    if block.refusal or not block.is_enforced:
        return
    if block.rule.protocol is None:
        if source := table.sources.number(flow.source):
            table.source_dropped[source] = span
    elif row := table.flows.number(flow):
        table.dropped[row] = span


def unmark(table: FlowTable, rule: Rule) -> None:
    table.source_dropped[table.sources.number(Source(rule.port, rule.source))] = 0
    if rule.protocol is not None:
        table.dropped[table.flows.number(aggregate_for(rule))] = 0
