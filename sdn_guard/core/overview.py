"""The network at a glance, for the dashboard and the metrics. Every list in it is bounded."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from sdn_guard.core.commands import Role
from sdn_guard.core.flows.drops import Drops
from sdn_guard.core.flows.table import FlowTable
from sdn_guard.core.identities import Counter, address_text, packet_name
from sdn_guard.core.mitigation.blocks import Blocks
from sdn_guard.core.network.discovery import Discovery
from sdn_guard.core.network.hosts import Hosts

MOST_PORTS, MOST_TALKERS = 1000, 10


def topology(switches: Iterable[int], discovery: Discovery, hosts: Hosts) -> dict[str, Any]:
    roles = discovery.roles()
    edges = (port for port, role in roles.items() if role is Role.EDGE and hosts.addresses(port))
    return {
        "switches": sorted(switches),
        "links": [[near.switch, far.switch] for near, far in discovery.links()][:MOST_PORTS],
        "ports": [
            {
                "switch": port.switch,
                "port": port.number,
                "addresses": list(map(address_text, hosts.addresses(port))),
                "shared": hosts.is_shared(port),
            }
            for port in itertools.islice(edges, MOST_PORTS)
        ],
    }


def top_talkers(table: FlowTable, drops: Drops, blocks: Blocks, now: float) -> list[dict[str, Any]]:
    rows = table.live_rows()
    rates = table.packet_rate[: rows.max(initial=0) + 1].copy()
    for block in blocks.against_floods():
        if block.rule.precedes_counting:  # its flow's entries see only the trickle
            rates[table.flows.number(block.rule.flow)] += block.offered_rate
    if len(rows) > MOST_TALKERS:
        rows = rows[np.argpartition(-rates[rows], MOST_TALKERS)[:MOST_TALKERS]]
    rows = rows[np.argsort(-rates[rows])]
    have_blocks = (drops.blocked_until(rows) > now) | drops.is_partly_stopped(rows, now)
    return [
        {
            "source": address_text(source),
            "destination": address_text(destination),
            "protocol": packet_name(protocol, Counter.PLAIN),
            "packet_rate": round(float(rates[row]), 1),
            "blocked": bool(is_blocked),
        }
        for row, is_blocked in zip(rows.tolist(), have_blocks, strict=True)
        if rates[row] > 0
        for source, destination, protocol in [table.flows.key(row).direction]
    ]
