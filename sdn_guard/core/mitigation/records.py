"""A block as JSON, for the API, the history and `scan`."""

import math
from typing import Any

from sdn_guard.core.identities import address_text, packet_name
from sdn_guard.core.mitigation.blocks import Block

# The fields that change while a block stands, with no event.
PROGRESS = ("state", "until", "packets_dropped", "passes")


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def record_of(block: Block, clock_offset: float = 0.0) -> dict[str, Any]:
    """`clock_offset` turns the controller's time into seconds since 1970."""
    rule, alert = block.rule, block.alert
    direction = alert.flow.direction if alert else None
    victim = direction.destination if direction else rule.destination
    return {
        "id": block.serial,
        "action": block.action,
        "source": address_text(rule.source),
        "switch": rule.port.switch,
        "port": rule.port.number,
        "victim": address_text(victim) if alert or rule.protocol is not None else None,
        "attack": packet_name(direction.protocol, alert.counter) if alert and direction else None,
        "kind": alert.kind if alert else None,
        "drops": str(rule),
        "whole_source": rule.protocol is None,
        "meter_kbps": block.rate_limit.kbps if block.rate_limit else None,
        "reason": block.reason,
        "conditions": [
            {
                "feature": each.feature,
                "value": _finite(each.value),
                "relation": "<=" if each.at_most else ">",
                "threshold": _finite(each.threshold),
            }
            for each in (alert.conditions if alert else ())
        ],
        "packet_rate": _finite(round(block.packet_rate, 1)),
        "manual": block.is_manual,
        "awaits_approval": block.mode == "approve" and not block.has_ended,
        "since": round(block.since + clock_offset, 3),
        **dict(zip(PROGRESS, progress_of(block, clock_offset), strict=True)),
    }


def progress_of(block: Block, clock_offset: float) -> tuple[str, float, int, int]:
    """The fields of PROGRESS."""
    until = max(block.until, block.ordered_until)
    return block.state, round(until + clock_offset, 3), block.dropped, len(block.passed)
