"""Random scenarios for datasets.

Floods and benign traffic draw on the same rates, sizes, shapes and hosts, so that a model
cannot get by on the generator's fingerprints.
"""

import math
import random
from typing import Any

from sdn_guard.lab.scenario import Scenario, parse_topology
from topologies.networks import UPLINK
from traffic_gen.stream import FLAT_OUT

TOPOLOGIES = ("single,16", "linear,4,3", "tree,2,4", "leafspine,3,2,4", "edge,11,60", "edge,13,90")
UNSEEN_TOPOLOGIES = ("ring,5,2", "fattree,4", "tree,3,2", "linear,2,5", "leafspine,5,3,2")
SLOWEST_FLOOD, FASTEST_PACED = 500, 20_000
BUSIEST_MONITOR = 750  # pings a second over the lab's own hosts; twice that over outside ones
LONGEST_FLAT_OUT = 2
TCP_OPTIONS_BYTES = 20
SIZES = (0, 8, 32, 64, 120, 200, 512, 800, 1200, 1400)
DIRECT_FLOODS = ("syn", "ack", "rst", "odd-flags", "udp", "icmp", "fragments", "land", "protocol")
_FLOODS = (
    *DIRECT_FLOODS,
    *("syn", "udp", "udp", "scan", "reflection", "carpet", "crowd", "empty"),
    *("spoofed", "spoofed", "discovery", "astray", "astray"),
)
_BENIGN = (
    *("web", "http", "http", "http-reset", "connect", "connect", "upload", "download", "rpc"),
    *("dns", "dns", "voice", "video", "video", "video", "quic", "multicast", "tunnel"),
    *("ping", "mistaken", "dhcp", "early", "retrying", "half-open") * 2,
)
Entry = dict[str, Any]


class _Draw(random.Random):
    def between(self, low: float, high: float) -> float:
        """Evenly over the orders of magnitude."""
        return round(math.exp(self.uniform(math.log(low), math.log(high))), 2)

    def chance(self, probability: float) -> bool:
        return self.random() < probability


def random_scenario(
    seed: int,
    seconds: float = 12,
    topologies: tuple[str, ...] = TOPOLOGIES,
    floods: tuple[str, ...] = _FLOODS,
    flood_count: int = 5,
    floods_persist: bool = False,
) -> Scenario:
    draw = _Draw(seed)
    topology = draw.choice(topologies)
    hosts = [host for host in parse_topology(topology).hosts if host != UPLINK]
    has_outside = topology.startswith("edge")
    draw.shuffle(hosts)
    attackers, others = hosts[:flood_count], hosts[flood_count:]
    victims = others[:2]

    def timed(entries: list[Entry], shortest: float, longest: float) -> list[Entry]:
        length = math.floor(draw.uniform(shortest, longest) * seconds * 100) / 100
        start = math.floor(draw.uniform(0, seconds - length) * 99) / 100
        # Undefended, traffic that runs flat out drowns all else in the lab.
        if entries[0]["rate"] == FLAT_OUT:
            length = min(length, LONGEST_FLAT_OUT)
        return [{"start": start, "seconds": length, **entry} for entry in entries]

    monitor = {"kind": "ping", "to": "all"}
    traffic: list[Entry] = [
        {**monitor, "from": others[-1], "rate": len(hosts) * draw.between(2, 10)},
        *timed(
            [{**monitor, "from": others[-2], "rate": draw.uniform(300, BUSIEST_MONITOR)}], 0.3, 0.5
        ),
    ]
    if has_outside:
        outside = {"from": UPLINK, "to": victims[0], "source": "o51-o60"}
        traffic += timed(
            [
                {
                    "kind": "ping",
                    "from": others[-3],
                    "to": "o1-o60",
                    "rate": draw.uniform(1.6, 2) * BUSIEST_MONITOR,
                }
            ],
            0.2,
            0.4,
        )
        traffic += timed(
            [{"kind": draw.choice(("http", "dns", "ping")), **outside, "rate": 150}], 0.5, 0.9
        )
    knocking = set()
    for _ in range(12):
        sender = draw.choice(hosts)
        receivers = [host for host in victims * 3 + others if host != sender]
        entries = timed(_benign(draw, sender, draw.choice(receivers)), 0.15, 0.5)
        # Two such streams to one server would be, packet for packet, the slowest flood.
        if entries[0]["kind"] == "half-open" or entries[0].get("port") == "closed":
            knock = sender, entries[0]["to"], entries[0]["kind"] == "video"
            if knock in knocking:
                continue
            knocking.add(knock)
        traffic += entries
    # Taken in turn, so that even a few runs hold every kind.
    for number, attacker in enumerate(attackers):
        kind = floods[(seed * flood_count + number) % len(floods)]
        if has_outside and number == 0:
            kind = draw.choice(("crowd", "carpet"))
        entries = timed(
            _flood(draw, kind, attacker, draw.choice(victims), others, attackers, has_outside),
            0.25,
            0.35,
        )
        if floods_persist:
            entries[0] |= {"start": round(draw.uniform(0.1, 0.4) * seconds, 2), "seconds": None}
        if draw.chance(0.3):  # a host that was behaving well, and goes on doing so
            cover = {"kind": draw.choice(("upload", "download", "rpc")), "rate": 1000}
            if kind in ("syn", "icmp", "udp"):
                entries.append(
                    {
                        **cover,
                        "from": attacker,
                        "to": entries[0]["to"],
                        "start": max(entries[0]["start"] - 1, 0),
                        "seconds": entries[0]["seconds"],
                    }
                )
        traffic += entries
    for entry in traffic:
        if entry["kind"] == "ping":
            entry["size"] = draw.choice(SIZES)
        elif entry["kind"] == "syn" and draw.chance(0.6):  # as large as a real SYN
            entry["size"] = TCP_OPTIONS_BYTES
    return Scenario.model_validate(
        {
            "topology": topology,
            "seconds": seconds,
            "victim": victims[0],
            "ipv6": draw.chance(0.35),
            "traffic": traffic,
        }
    )


def _flood(
    draw: _Draw,
    kind: str,
    attacker: str,
    victim: str,
    others: list[str],
    attackers: list[str],
    has_outside: bool,
) -> list[Entry]:
    flood: Entry = {
        "kind": kind,
        "from": attacker,
        "to": victim,
        "rate": FLAT_OUT if draw.chance(0.15) else draw.between(SLOWEST_FLOOD, FASTEST_PACED),
        "size": draw.choice(SIZES),
    }
    if draw.chance(0.25):
        flood["rate"] = draw.between(SLOWEST_FLOOD, 1.2 * SLOWEST_FLOOD)
    bystanders = [host for host in others if host != victim]
    if kind in ("syn", "ack", "rst", "odd-flags", "land"):
        flood["port"] = draw.choice(("closed", "http", "http", "stalled"))
        flood["size"] *= draw.chance(0.4)
    elif kind == "reflection":
        flood |= {"kind": draw.choice(("dns-reflection", "ntp-reflection")), "size": None}
        flood |= {"via": draw.choice(bystanders), "rate": draw.between(SLOWEST_FLOOD, 2000)}
    elif kind == "spoofed":
        flood |= {"kind": draw.choice(("syn", "udp", "icmp", "ack")), "source": "random"}
        flood["rate"] = draw.between(SLOWEST_FLOOD, 1500)
    elif kind == "discovery":
        flood["rate"] = draw.between(SLOWEST_FLOOD, 2000)
    elif kind == "astray":
        flood |= {
            "kind": "udp",
            "to": draw.choice(("broadcast", "unused")),
            "size": draw.choice(SIZES[1:]),
        }
        flood["rate"] = draw.between(SLOWEST_FLOOD, 1500)
    elif kind == "empty":  # at an open port, nothing else gives a UDP flood away
        flood |= {"kind": "udp", "port": draw.choice(("silent", "dns")), "size": 0}
    elif kind in ("carpet", "crowd"):
        # Pings spread over live hosts are told from a monitor's only by being far more.
        flood["kind"] = draw.choice(("syn", "icmp", "udp") if kind == "crowd" else ("syn", "udp"))
        many = draw.randint(25, 50)
        if has_outside and kind == "crowd":
            flood |= {"from": UPLINK, "source": f"o1-o{many}", "rate": draw.between(40, 120) * many}
        elif has_outside and flood["kind"] != "udp":  # one machine would refuse too little UDP
            flood |= {"to": f"o1-o{many}", "rate": draw.between(40, 120) * many}
        elif kind == "carpet":
            flood |= {"to": others, "rate": draw.between(160, 300) * len(others)}
        else:
            flood |= {"from": attackers + bystanders[-4:], "rate": draw.between(150, 300)}
    if kind in ("syn", "icmp", "ack") and draw.chance(0.15):
        flood["source"] = draw.choice(bystanders)
    return [flood]


def _benign(draw: _Draw, sender: str, receiver: str) -> list[Entry]:
    kind = draw.choice(_BENIGN)
    entry: Entry = {"kind": kind, "from": sender, "to": receiver}
    fast = draw.between(50, FASTEST_PACED)
    if kind == "web":
        entry |= {"rate": draw.between(1, 40), "size": int(draw.between(2000, 60_000))}
    elif kind in ("http", "http-reset", "rpc"):
        entry |= {"rate": FLAT_OUT if draw.chance(0.3) else draw.between(50, 3000)}
        entry["size"] = draw.choice(SIZES) * draw.choice((1, 1, 10))
    elif kind == "connect":
        entry |= {"rate": draw.between(0.3, 1), "size": int(draw.between(20, 600))}
        entry["port"] = draw.choice(("http", "stalled"))
    elif kind in ("upload", "download"):
        entry["rate"] = FLAT_OUT if draw.chance(0.4) else fast
    elif kind == "ping":
        entry["rate"] = draw.choice((1, 20, 100, 200, 250))
    elif kind == "early":  # a modest stream whose receiver is not yet listening
        entry |= {
            "kind": "video",
            "port": "closed",
            "rate": draw.choice((50, 200, 300)),
            "size": 200,
        }
    elif kind == "retrying":  # a client whose server is down
        entry |= {"kind": "http", "port": "closed", "rate": draw.choice((150, 250, 300))}
    elif kind == "half-open":
        entry["rate"] = draw.choice((100, 200, 300))
    elif kind == "dhcp":
        entry |= {"to": "broadcast", "rate": draw.choice((2, 20, 100, 200, 250))}
    elif kind == "mistaken":  # a stream, and a stray packet or two at a closed port
        stray = {
            **entry,
            "kind": "dns",
            "port": "closed",
            "rate": draw.uniform(4, 25),
            "seconds": 0.1,
        }
        return [{**entry, "kind": "video", "rate": fast}, stray]
    else:
        entry |= {"rate": fast / (4 if kind == "quic" else 1), "size": draw.choice(SIZES[2:])}
        if kind in ("dns", "voice"):
            entry["rate"] = fast / 2
        elif kind == "multicast":
            entry |= {"to": "group", "rate": fast / 5}
        elif kind == "video" and draw.chance(0.3):  # a backup or an uncompressed feed
            size = draw.choice((200, 512, 1316, 1400, 8000))
            entry |= {"rate": FLAT_OUT, "size": size}
        if entry["rate"] and draw.chance(0.3):
            entry |= {"shape": draw.choice(("ramp", "pulse")), "period": draw.between(0.03, 1)}
    return [entry]
