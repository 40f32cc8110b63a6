"""A block as JSON, for the API, the history and `scan`."""

import math
from typing import Any

from sdn_guard.core.identities import address_text, packet_name
from sdn_guard.core.mitigation.blocks import Block


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def record_of(block: Block, clock_offset: float = 0.0) -> dict[str, Any]:
    """`clock_offset` turns the controller's time into seconds since 1970."""
    rule, alert = block.rule, block.alert
    cause = alert or block.rate_limit
    direction = cause.flow.direction if cause else None
    return {
        "id": block.serial,
        "state": block.state,
        "action": block.action,
        "source": address_text(rule.source),
        "switch": rule.port.switch,
        "port": rule.port.number,
        "victim": address_text(direction.destination) if direction else None,
        "attack": packet_name(direction.protocol, alert.counter) if alert and direction else None,
        "kind": alert.kind if alert else None,
        "drops": str(rule),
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
        "until": round(block.until + clock_offset, 3),
        "packets_dropped": block.dropped,
    }
