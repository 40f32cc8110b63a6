"""A block as JSON, for the API, the history and `scan`."""

import math
from typing import Any

from sdn_guard.identities import address_text, packet_name
from sdn_guard.response.blocks import Block


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def record_of(block: Block, clock_offset: float = 0.0) -> dict[str, Any]:
    """`clock_offset` turns the controller's time into seconds since 1970."""
    rule, conviction = block.rule, block.conviction
    direction = conviction.flow.direction if conviction else None
    return {
        "id": block.serial,
        "state": block.state,
        "source": address_text(rule.source),
        "switch": rule.port.switch,
        "port": rule.port.number,
        "victim": address_text(direction.destination) if direction else None,
        "attack": packet_name(direction.protocol, conviction.counter)
        if conviction and direction
        else None,
        "kind": conviction.kind if conviction else None,
        "drops": str(rule),
        "reason": block.reason,
        "conditions": [
            {
                "feature": each.feature,
                "value": _finite(each.value),
                "relation": "<=" if each.at_most else ">",
                "threshold": _finite(each.threshold),
            }
            for each in (conviction.conditions if conviction else ())
        ],
        "packet_rate": _finite(round(block.packet_rate, 1)),
        "manual": block.is_manual,
        "awaits_approval": block.mode == "approve" and not block.has_ended,
        "since": round(block.since + clock_offset, 3),
        "until": round(block.until + clock_offset, 3),
        "packets_dropped": block.dropped,
    }
