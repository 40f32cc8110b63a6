"""Random scenarios in which something fails, and nobody attacks."""

import random

from sdn_guard.lab.draws import Entry
from sdn_guard.lab.scenario import Scenario, parse_topology
from traffic_gen.services import VOICE

SECONDS = 8
_SERVER, _CLIENT, _BYSTANDER, _MIDDLE = "h1", "h2", "h3", "h4"
_TOPOLOGIES = ("linear,2,2", "linear,4", "tree,2,2")


def random_outage(seed: int) -> Scenario:
    """A busy client loses its service for a while, and has other traffic that should go on."""
    draw = random.Random(seed)
    program = draw.choice(("nginx", "nginx", "haproxy", "dnsmasq", "collector"))
    services: list[Entry] = [{"program": program, "host": _SERVER}]
    failing = services[0]
    if program == "haproxy":
        services[0]["backends"] = [_BYSTANDER, _MIDDLE]
        services += [{"program": "nginx", "host": host} for host in (_BYSTANDER, _MIDDLE)]
        failing = draw.choice(services)
    topology = draw.choice(_TOPOLOGIES)
    event = _event(draw, topology, failing)
    return Scenario.model_validate(
        {
            "topology": topology,
            "seconds": SECONDS,
            "ipv6": draw.random() < 0.25,
            "roles": draw.choice(_roles(program)),
            "services": services,
            "events": [event],
            "traffic": [
                {"from": _CLIENT, "port": program, **_load(draw, program, event)},
                {"from": _CLIENT, "kind": "voice", "to": [_SERVER, _BYSTANDER], "rate": 100},
            ],
        }
    )


def _event(draw: random.Random, topology: str, service: Entry) -> Entry:
    layout = parse_topology(topology)
    (switch,) = layout.neighbours(_SERVER)
    elsewhere = draw.choice([each for each in layout.switches if each != switch])
    when = {"start": round(draw.uniform(0.5, 1.5), 2), "seconds": round(draw.uniform(0.5, 2.2), 2)}
    stop = {"kind": "stop", "host": service["host"], "program": service["program"], **when}
    gap = {"seconds": round(draw.uniform(0.05, 0.5), 2)}
    return draw.choice(
        [
            stop,
            stop,
            stop,
            stop | {"start": 0},
            {"kind": "link-down", "link": [switch, _SERVER], **when},
            {"kind": "move", "host": _SERVER, "to": elsewhere, **when, **gap},
        ]
    )


def _roles(program: str) -> list[list[Entry]]:
    return [
        [],
        [],
        [{"role": "router", "host": _MIDDLE, "inside": _CLIENT}],
        [{"role": "nat", "host": _MIDDLE, "inside": _CLIENT}],
        [{"role": "firewall", "host": _SERVER, "open": [program, VOICE]}],
        [{"role": "bypass", "host": _SERVER, "to": _CLIENT}],
    ]


def _load(draw: random.Random, program: str, event: Entry) -> Entry:
    if program == "collector":
        return {"kind": "video", "rate": draw.randrange(200, 2000), "size": draw.randrange(40, 600)}
    if program == "dnsmasq":
        return {"kind": "dns", "rate": draw.randrange(200, 2000)}
    rate = draw.randrange(200, 700)
    # Where nothing answers, wrk's few connections only wait. Independent clients keep coming.
    if event["kind"] == "stop" and draw.random() < 0.5:
        return {"kind": "wrk", "rate": rate}
    return {"kind": "http", "rate": rate, "clients": rate}
