"""Random scenarios for datasets.

Floods and benign traffic draw on the same rates, sizes, shapes and hosts, so that a model
cannot get by on the generator's fingerprints.
"""

import math
from collections.abc import Sequence

from sdn_guard.lab.draws import SIZES, SLOWEST, Draw, Entry
from sdn_guard.lab.random_benign import BENIGN, BUSIEST_IN_VAIN, random_benign
from sdn_guard.lab.random_floods import DIRECT_FLOODS, FLOODS, Cast, random_flood
from sdn_guard.lab.scenario import Scenario, parse_topology
from topologies.networks import UPLINK
from traffic_gen.services import LISTENING
from traffic_gen.stream import FLAT_OUT

TOPOLOGIES = ("single,16", "linear,4,4", "tree,2,4", "leafspine,4,2,4", "edge,15,60", "edge,16,300")
UNSEEN_TOPOLOGIES = ("ring,5,2", "fattree,4", "tree,3,2", "linear,2,5", "leafspine,5,3,2")
BUSIEST_MONITOR = 750  # pings a second over the lab's own hosts; twice that over outside ones
LONGEST_FLAT_OUT = 2
BENIGN_STREAMS = 16


def random_scenario(
    seed: int,
    seconds: float = 12,
    topologies: Sequence[str] = TOPOLOGIES,
    floods: Sequence[str] = FLOODS,
    flood_count: int = 8,
    floods_persist: bool = False,
    slowest_flood: float = SLOWEST,
) -> Scenario:
    draw = Draw(seed)
    topology = draw.choice(topologies)
    layout = parse_topology(topology)
    hosts = [host for host in layout.hosts if host != UPLINK]
    draw.shuffle(hosts)
    uplink = UPLINK if layout.outside_addresses else None
    cast = Cast(hosts[:flood_count], hosts[flood_count:], draw.chance(0.35), uplink)
    run = _Run(draw, seconds, cast)
    run.add_monitors(layout.outside_addresses)
    # Kinds are taken in turn, so that even a few runs hold every one.
    for number, attacker in enumerate(cast.attackers):
        kind = floods[(seed * flood_count + number) % len(floods)]
        run.add_flood(kind, attacker, slowest_flood, floods_persist)
    for number in range(BENIGN_STREAMS):
        run.add_benign(BENIGN[(seed * BENIGN_STREAMS + number) % len(BENIGN)])
    run.add_outage()
    return Scenario.model_validate(
        {
            "topology": topology,
            "seconds": seconds,
            "victim": run.victims[0],
            "ipv6": cast.is_ipv6,
            **{name: getattr(run, name) for name in ("traffic", "roles", "services", "events")},
        }
    )


class _Run:
    """A scenario in the making. Of its two victims, the second has a firewall."""

    def __init__(self, draw: Draw, seconds: float, cast: Cast) -> None:
        self._draw, self._seconds, self._cast = draw, seconds, cast
        self.victims = cast.others[:2]
        self.traffic: list[Entry] = []
        self.roles: list[Entry] = [
            {"role": "firewall", "host": cast.others[1], "open": [*LISTENING]}
        ]
        self.services: list[Entry] = []
        self.events: list[Entry] = []
        self._senders = cast.attackers + cast.others
        self._pairs: set[tuple[str, str]] = set()

    def add_monitors(self, outside_addresses: int) -> None:
        draw, others = self._draw, self._cast.others
        monitor = {"kind": "ping", "to": "all", "size": draw.choice(SIZES[1:])}
        slow, busy = len(self._senders) * draw.between(2, 10), draw.uniform(300, BUSIEST_MONITOR)
        self.traffic.append({**monitor, "from": others[-1], "rate": slow})
        self._add([{**monitor, "from": others[-2], "rate": busy}], 0.3, 0.5)
        if not outside_addresses:
            return
        rate = draw.uniform(1.6, 2) * BUSIEST_MONITOR
        self._add([{**monitor, "from": others[-3], "to": "o1-o60", "rate": rate}], 0.2, 0.4)
        visitors = {"from": UPLINK, "to": self.victims[0], "source": f"o51-o{outside_addresses}"}
        self._add(
            [{**visitors, "kind": draw.choice(("http", "dns", "ping")), "rate": 150}], 0.5, 0.9
        )
        rate = draw.uniform(SLOWEST, BUSIEST_IN_VAIN)  # sensors, which each report now and then
        self._add(
            [{**visitors, "kind": "video", "to": others[2], "rate": rate, "size": 64}], 0.3, 0.5
        )

    def add_flood(self, kind: str, attacker: str, slowest: float, persists: bool) -> None:
        draw = self._draw
        victim = draw.choice(self.victims + self.victims[:1])
        flood = random_flood(draw, kind, attacker, victim, self._cast, slowest)
        (flood,) = self._add([flood], 0.25, 0.35)
        if persists:
            flood |= {"start": round(draw.uniform(0.1, 0.3) * self._seconds, 2), "seconds": None}
        self._pairs.add((attacker, victim))
        if (
            kind not in DIRECT_FLOODS
            or kind in ("land", "not-ip", "bad-length")
            or "source" in flood
        ):
            return
        if kind in ("syn", "icmp", "udp") and draw.chance(0.3):
            # A host that was behaving well, and goes on doing so.
            cover = {"kind": draw.choice(("upload", "download", "rpc")), "rate": 1000}
            when = {"start": max(flood["start"] - 1, 0), "seconds": flood["seconds"]}
            self.traffic.append({**cover, "from": attacker, "to": victim, **when})
        elif len(self.roles) == 1 and draw.chance(0.3):
            self._add_detour(attacker, victim)

    def add_benign(self, kind: str) -> None:
        # Two streams between the same hosts could add up to a flood, or be labelled as one.
        receivers = self.victims * 2 + self._cast.others
        pairs = [(a, b) for a in self._senders for b in receivers if a != b]
        if kind in ("dhcp", "broadcast", "sweep", "multicast"):
            pairs = [(sender, kind) for sender in self._senders if sender in self._cast.others]
        self._pairs.add(pair := self._draw.choice([p for p in pairs if p not in self._pairs]))
        self._add(random_benign(self._draw, kind, *pair), 0.15, 0.5)

    def add_outage(self) -> None:
        draw, (server, client) = self._draw, self._cast.others[2:4]
        program, kind = draw.choice((("nginx", "http"), ("dnsmasq", "dns"), ("collector", "video")))
        load: Entry = {"kind": kind, "from": client, "to": server, "port": program, "size": 200}
        (load,) = self._add([{**load, "rate": draw.between(100, 700)}], 0.4, 0.5)
        start, seconds = (
            load["start"] + load["seconds"] / 3,
            load["seconds"] * draw.uniform(0.1, 0.3),
        )
        self.services.append({"program": program, "host": server})
        self.events.append({"kind": "stop", **self.services[0], "start": start, "seconds": seconds})

    def _add_detour(self, attacker: str, victim: str) -> None:
        """The flood crosses a router, or its victim's answers take a path that no switch sees."""
        crowds = (each["from"] for each in self.traffic if isinstance(each["from"], list))
        if self._draw.chance(0.5) or self._cast.uplink or any(crowds):
            self.roles.append({"role": "bypass", "host": victim, "to": attacker})
        else:
            self.roles.append({"role": "router", "host": self._cast.others[-1], "inside": attacker})
            self._senders.remove(attacker)

    def _add(self, entries: list[Entry], shortest: float, longest: float) -> list[Entry]:
        """Give them one random span, as shares of the run."""
        length = math.floor(self._draw.uniform(shortest, longest) * self._seconds * 100) / 100
        start = math.floor(self._draw.uniform(0, self._seconds - length) * 99) / 100
        # Undefended, traffic that runs flat out drowns all else in the lab.
        if entries[0]["rate"] == FLAT_OUT:
            length = min(length, LONGEST_FLAT_OUT)
        timed = [{"start": start, "seconds": length, **entry} for entry in entries]
        self.traffic += timed
        return timed
