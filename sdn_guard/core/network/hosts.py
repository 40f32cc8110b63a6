"""Decide what to believe about hosts. Anyone can write any address into a frame."""

import math
from dataclasses import dataclass, field
from ipaddress import IPv6Address

from sdn_guard.core.commands import Command, Role, SendFrame
from sdn_guard.core.configuration import Configuration
from sdn_guard.core.identities import Host, Port, Receiver, any_like, is_mac
from sdn_guard.core.network.challenges import Challenges
from sdn_guard.core.network.discovery import RECONNECTION_SECONDS, Discovery
from sdn_guard.core.network.forwarding import Forwarding
from sdn_guard.core.network.headers import Headers
from sdn_guard.core.network.host_probes import ANSWERED_AT, BROADCAST, STAND_IN_MAC, host_probe
from sdn_guard.core.network.loops import Loops
from sdn_guard.core.token_bucket import TokenBucket

# Seconds (lab): between searches for one receiver.
SEARCH_SECONDS = 0.05
# Seconds (lab): traffic to a host whose port went down is not taken to be astray for this long.
EXPECTED_BACK_SECONDS = 30.0
# Hosts, for each port (lab): the pace at which they are learnt.
HOSTS_PER_SECOND, HOST_BURST = 50, 100
# Searches/s, and ports (lab): for receivers that have never spoken, in the whole network. A search
# of more ports counts as several.
SEARCHES_PER_SECOND, PORTS_IN_A_SEARCH = 50, 200
# Hosts (lab): the most that are being searched for.
MAX_SEARCHES = 256
# Addresses, for each port (lab): the first few are kept whatever follows.
CLAIMS_PER_PORT, LASTING_CLAIMS = 16, 8
# Ratio to a port's hosts (lab): past it, the addresses of hosts that have gone are cleared out.
STALE_ADDRESS_RATIO = 2
# Hops (Linux, Windows, routers): a packet with any other TTL has passed a router.
_INITIAL_TTLS = (None, 1, 32, 64, 128, 255)
_OUR_MACS = *ANSWERED_AT, STAND_IN_MAC
_ALL_NODES = IPv6Address("ff02::1").packed
_LINK_LOCAL = (b"\xfe\x80", b"\xa9\xfe")


def receiver_of(mac: bytes, address: bytes) -> bytes:
    """IPv6's all-nodes address is a broadcast, though ordinary groups share its MAC address."""
    return BROADCAST if address == _ALL_NODES else mac


@dataclass
class _Residents:
    """What is known of those behind one edge port."""

    learning: TokenBucket = field(default_factory=lambda: TokenBucket(HOSTS_PER_SECOND, HOST_BURST))
    to_probe: dict[Host, tuple[bytes, bytes]] = field(default_factory=dict)  # IP, and VLAN tag
    claims: list[bytes] = field(default_factory=list)
    declared: list[bytes] = field(default_factory=list)  # the first given in any ARP or ND
    first_address: dict[bytes, bytes] = field(default_factory=dict)  # by family
    first_vlan: int | None = None
    is_shared: bool = False


class Hosts:
    """Learns who is behind each edge port, and probes a host before believing that it moved."""

    def __init__(self, discovery: Discovery, forwarding: Forwarding, config: Configuration) -> None:
        self._discovery, self._forwarding, self._config = discovery, forwarding, config
        self._residents: dict[Port, _Residents] = {}
        self.loops = Loops(discovery, forwarding, config)
        self._challenges = Challenges(discovery, forwarding, self._address_of)
        self.settling_until = -math.inf  # till then, hosts that we know nothing of may be real
        self._expected_until: dict[bytes, float] = {}  # hosts whose ports went down, oldest first
        self._searches: dict[bytes, tuple[bytes, float]] = {}  # oldest first
        self._routine_searches, self._urgent_searches = (
            TokenBucket(SEARCHES_PER_SECOND, burst=SEARCHES_PER_SECOND) for _ in range(2)
        )

    def is_shared(self, port: Port) -> bool:
        """Whether several hosts may be behind this port. Any sign of it is enough."""
        residents = self._residents.get(port)
        return port in self._config.shared_ports or bool(residents and residents.is_shared)

    def addresses(self, port: Port) -> list[bytes]:
        """Those that the port has given as its own in ARP or neighbour discovery, IPv4 first."""
        residents = self._residents.get(port)
        given = dict.fromkeys(residents.declared + residents.claims) if residents else {}
        return sorted([each for each in given if not each.startswith(_LINK_LOCAL)], key=len)

    def first_sent_from(self, port: Port) -> list[bytes]:
        """The source of its first packet of each family, which may have been spoofed."""
        residents = self._residents.get(port)
        return list(residents.first_address.values()) if residents else []

    def claims(self, port: Port) -> list[bytes]:
        return self._residents[port].claims if port in self._residents else []

    def is_flooded(self, mac: bytes, now: float) -> bool:
        """Whether frames to it go everywhere, and not because hosts have joined its group."""
        if mac[0] & 1:
            return mac == BROADCAST
        if self._forwarding.location(mac) or self._forwarding.has_departed(mac):
            return False
        return now >= max(self.settling_until, self._expected_until.get(mac, -math.inf))

    def may_be_at(self, mac: bytes, vlan: int, port: Port) -> bool:
        """False if this host's home is another port, which does not lead to the same place."""
        home = self._forwarding.location(mac, vlan)
        return home is None or home in self.bond_of(port)

    def bond_of(self, port: Port) -> set[Port]:
        """This port, and those that lead to the same place. All named uplinks do."""
        uplinks = self._config.settings.uplink_ports
        named = map(Port._make, uplinks) if port in uplinks else ()
        return {port, *self._challenges.twins_of(port), *named}

    def receiver_known(self, headers: Headers) -> Receiver:
        host = self._forwarding.known_as(headers.destination_mac, headers.vlan)
        if not (host and (home := self._forwarding.home(host))):
            return Receiver.UNKNOWN
        given = self._address_of(home, host)
        is_owner = given and given[0] == headers.direction.destination
        return Receiver.OWNER if is_owner else Receiver.HOST

    def expect_switches(self, now: float) -> None:
        """Other switches are about to reconnect, and their hosts are unknown until they do."""
        self.settling_until = now + RECONNECTION_SECONDS

    def search_elsewhere(self, port: Port, now: float) -> list[Command]:
        """Ask at the other ports for those who were heard at this one."""
        asking = self._residents[port].to_probe if port in self._residents else {}
        return [each for host, at in asking.items() for each in self.search(host.mac, *at, now)]

    def forget(self, port: Port) -> None:
        self._residents.pop(port, None)
        self._challenges.forget(port)
        self.loops.forget(port)

    def hear(self, port: Port, headers: Headers, now: float) -> list[Command]:
        residents = self._residents.get(port) or self._residents.setdefault(port, _Residents())
        if headers.source_mac in _OUR_MACS:  # it has come round through somebody else's switch
            return []
        sender, address = headers.sender, headers.direction.source
        commands = self._challenges.hear(port, headers)
        if (claims := self.check_sender(port, headers, now)) is not None:
            commands += claims
        elif self._forwarding.home(sender) != port and (
            headers.destination_mac in ANSWERED_AT or residents.learning.take(now)
        ):
            commands += self._forwarding.learn(sender, port)
        if not is_mac(address):
            self._note(port, residents, headers, address)
        return commands

    def check_sender(self, port: Port, headers: Headers, now: float) -> list[Command] | None:
        """Challenge a sender whose home is another port. None for any other."""
        owner = self._forwarding.known_as(headers.source_mac, headers.vlan)
        if owner is None or self._forwarding.home(owner) == port:
            return None
        testing = self.loops.suspect(port, headers.vlan_tag, now)
        return testing + self._challenges.claim(port, headers, owner, now)

    def claim(self, port: Port, address: bytes) -> bool:
        """Note that the port gives this address as its own, and say if that is news."""
        claims = self._residents[port].claims
        if address in claims:
            return False
        if len(claims) >= CLAIMS_PER_PORT:
            del claims[LASTING_CLAIMS]
        claims.append(address)
        return True

    def search(
        self, mac: bytes, address: bytes, vlan_tag: bytes | None, now: float
    ) -> list[Command]:
        """Ask everywhere for a receiver that has never spoken: it may be silent, not absent.

        With no tag given, ask again as last time. That is for a flow which may be blocked
        otherwise, so new flows cannot use up these searches.
        """
        last_tag, asked_at = self._searches.get(mac, (b"", -math.inf))
        if mac[0] & 1 or now - asked_at < SEARCH_SECONDS:
            return []
        cost = min(max(self._discovery.port_count / PORTS_IN_A_SEARCH, 1), SEARCHES_PER_SECOND)
        pace = self._urgent_searches if vlan_tag is None else self._routine_searches
        if not (pace.has_token(now, cost) and pace.take(now, cost)):
            return []
        vlan_tag = last_tag if vlan_tag is None else vlan_tag
        self._searches.pop(mac, None)
        self._searches[mac] = vlan_tag, now
        if len(self._searches) > MAX_SEARCHES:
            del self._searches[next(iter(self._searches))]
        edges: dict[int, list[int]] = {}
        for port, role in self._discovery.roles().items():
            if role is Role.EDGE:
                edges.setdefault(port.switch, []).append(port.number)
        frame = host_probe(mac, address, vlan_tag)
        return [SendFrame(switch, tuple(numbers), frame) for switch, numbers in edges.items()]

    def tick(self, now: float) -> list[Command]:
        self._note_departures(now)
        return self._challenges.tick(now) + self.loops.tick(now)

    def _address_of(self, port: Port, host: Host) -> tuple[bytes, bytes] | None:
        return self._residents[port].to_probe.get(host) if port in self._residents else None

    def _note_departures(self, now: float) -> None:
        expected = self._expected_until
        for mac in self._forwarding.take_departed():
            expected.pop(mac, None)
            expected[mac] = now + EXPECTED_BACK_SECONDS
        while expected and expected[oldest := next(iter(expected))] < now:
            del expected[oldest]

    def _note(self, port: Port, residents: _Residents, headers: Headers, address: bytes) -> None:
        host, to_probe = headers.sender, residents.to_probe
        if not any(address):
            return
        declared = residents.declared
        if headers.claim and address not in declared and len(declared) < LASTING_CLAIMS:
            declared.append(address)
        # A router sends from many addresses, and answers only for those that it claims.
        if (headers.claim or host not in to_probe) and self._forwarding.home(host) == port:
            to_probe[host] = address, headers.vlan_tag
            if len(to_probe) > STALE_ADDRESS_RATIO * len(self._forwarding.hosts_at(port)):
                residents.to_probe = {
                    h: e for h, e in to_probe.items() if self._forwarding.home(h) == port
                }
        if not address.startswith(_LINK_LOCAL):
            is_another = residents.first_address.setdefault(any_like(address), address) != address
            was_routed = headers.ttl not in _INITIAL_TTLS
            if residents.first_vlan is None:
                residents.first_vlan = host.vlan
            residents.is_shared |= is_another or was_routed or host.vlan != residents.first_vlan
