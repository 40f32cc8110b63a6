"""Where hosts are, and the rules that carry frames to them."""

from collections import defaultdict
from collections.abc import Collection

from sdn_guard.core.commands import Command, Role, SetFlooding, SetHost, SetRoute
from sdn_guard.core.identities import Port
from sdn_guard.core.network.discovery import Discovery, Link
from sdn_guard.core.network.paths import Paths

# Hosts (lab): more are reached by flooding.
HOSTS_PER_PORT = 1024


class Forwarding:
    """Keeps each MAC address's port, a route to it from every switch, and a tree to flood on."""

    def __init__(self, discovery: Discovery, is_ours: bool = True) -> None:
        """Where the network forwards by itself, hosts are located and no route is made."""
        self._discovery, self._is_ours = discovery, is_ours
        self._version = -1
        self._links: dict[Link, bool] = {}
        self._paths = Paths({}, set())
        self._locations: dict[bytes, Port] = {}
        self._hosts_at: dict[Port, dict[bytes, None]] = defaultdict(dict)  # oldest first
        self._routes: dict[bytes, dict[int, int]] = {}
        self._inherited: set[Port] = set()
        self._departed: dict[bytes, None] = {}
        self._flooding: dict[int, SetFlooding] = {}

    def location(self, mac: bytes) -> Port | None:
        return self._locations.get(mac)

    def has_departed(self, mac: bytes) -> bool:
        """Whether this host's port has gone, since `take_departed` was last called."""
        return mac in self._departed

    def take_departed(self) -> list[bytes]:
        """The hosts whose ports have gone since this was last asked."""
        departed, self._departed = list(self._departed), {}
        return departed

    def inherit_tree(self, ports: set[Port]) -> None:
        """Go on flooding as before a restart, for as long as some links' far ends are unknown."""
        self._inherited |= ports

    def drop_inherited_tree(self) -> None:
        if self._inherited:
            self._inherited, self._version = set(), -1

    def hosts_at(self, port: Port) -> Collection[bytes]:
        return self._hosts_at.get(port, ())

    def learn(self, mac: bytes, port: Port) -> list[Command]:
        is_group_address = mac[0] & 1
        if is_group_address or self._locations.get(mac) == port:
            return []
        commands = self._remove(mac)
        neighbours = self._hosts_at[port]
        if len(neighbours) >= HOSTS_PER_PORT:
            # An evicted host stays reachable by flooding, and is learnt again when it speaks.
            # The newest goes, so that spoofed addresses cannot push out the real ones.
            newest = next(reversed(neighbours))
            commands += self._remove(newest) + self._route(newest)
        self._locations[mac] = port
        neighbours[mac] = None
        return [*commands, *self._route(mac), SetHost(port, mac, known=True)]

    def forget_switch(self, switch: int) -> None:
        """The switch's rules are gone, so whatever it needs must be sent again."""
        self._flooding.pop(switch, None)
        self._version = -1
        for routes in self._routes.values():
            routes.pop(switch, None)

    def update(self) -> list[Command]:
        """Follow any change of roles and links."""
        if self._version == self._discovery.version:
            return []
        self._version = self._discovery.version
        roles = self._discovery.roles()
        links = self._discovery.links() if self._is_ours else {}
        inherited = {link for link in links if self._inherited.issuperset(link)}
        if have_changed := links != self._links or bool(inherited):
            self._links, self._paths = links, Paths(links, inherited or self._paths.tree)
        if self._inherited.difference(*links):
            # A new tree over part of the network could close a loop with the rest of the old one.
            on_tree = {port for port in self._inherited if roles.get(port) is Role.LINK}
        else:
            on_tree, self._inherited = {port for link in self._paths.tree for port in link}, set()
        commands = self._update_flooding(roles, on_tree) if self._is_ours else []
        for port in [port for port in self._hosts_at if roles.get(port) is not Role.EDGE]:
            self._departed |= self._hosts_at[port]
            for mac in list(self._hosts_at[port]):
                commands += self._remove(mac) + self._route(mac)
            del self._hosts_at[port]
        for mac in list(self._routes) if have_changed else ():
            commands += self._route(mac)
        return commands

    def _update_flooding(self, roles: dict[Port, Role], on_tree: set[Port]) -> list[Command]:
        flooded: dict[int, set[int]] = defaultdict(set)
        spare: dict[int, set[int]] = defaultdict(set)
        for port, role in roles.items():
            if role is Role.EDGE or port in on_tree:
                flooded[port.switch].add(port.number)
            elif role is Role.LINK:
                spare[port.switch].add(port.number)
        commands: list[Command] = []
        for switch in {*flooded, *spare, *self._flooding}:
            wanted = SetFlooding(switch, frozenset(flooded[switch]), frozenset(spare[switch]))
            if self._flooding.get(switch) != wanted:
                self._flooding[switch] = wanted
                commands.append(wanted)
        return commands

    def _remove(self, mac: bytes) -> list[Command]:
        port = self._locations.pop(mac, None)
        if port is None:
            return []
        del self._hosts_at[port][mac]
        return [SetHost(port, mac, known=False)]

    def _route(self, mac: bytes) -> list[Command]:
        installed = self._routes.pop(mac, {})
        wanted: dict[int, int] = {}
        if self._is_ours and (port := self._locations.get(mac)):
            # Nearest first: no switch should send a frame on to one that has no route yet.
            wanted = {port.switch: port.number, **self._paths.toward(port.switch)}
            self._routes[mac] = wanted
        return [
            SetRoute(switch, mac, wanted.get(switch))
            for switch in wanted | installed
            if installed.get(switch) != wanted.get(switch)
        ]
