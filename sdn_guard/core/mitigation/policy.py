"""Whom the settings and the operator have put beyond the model's reach."""

from collections import defaultdict
from collections.abc import Iterable

from sdn_guard.core.identities import Flow, Source, is_any
from sdn_guard.settings import Network, Settings


class Prefixes:
    """Looks an address up in a time that does not grow with their number."""

    def __init__(self, networks: Iterable[Network] = ()) -> None:
        self.networks: set[Network] = set()
        self._by_shape: dict[tuple[int, int], set[int]] = defaultdict(set)  # length, host bits
        for network in networks:
            self.add(network)

    def add(self, network: Network) -> None:
        host_bits = network.max_prefixlen - network.prefixlen
        self._by_shape[network.max_prefixlen // 8, host_bits].add(int(network[0]) >> host_bits)
        self.networks.add(network)

    def __contains__(self, address: bytes) -> bool:
        number = int.from_bytes(address, "big")
        shapes = self._by_shape.items()
        return any(
            len(address) == size and number >> bits in known for (size, bits), known in shapes
        )


class Policy:
    def __init__(self, settings: Settings) -> None:
        self.allowances: set[Network] = set()  # beside those of the settings
        # Until when; by source, or by address at every port.
        self.pardons: dict[Source | bytes, float] = {}
        self.use(settings)

    def use(self, settings: Settings) -> None:
        self.settings = settings
        self.allowed = Prefixes((*settings.allow, *self.allowances))
        self._protected = Prefixes(settings.protect)
        self.trusted_ports = frozenset(settings.trusted_ports)

    def excuses(self, source: Source) -> bool:
        address = source.address
        is_pardoned = source in self.pardons or address in self.pardons
        return is_pardoned or address in self.allowed or source.port in self.trusted_ports

    def spares(self, flow: Flow) -> bool:
        destination = flow.direction.destination
        # A flood spread over many addresses may include protected ones.
        is_ours = not self.settings.protect or is_any(destination) or destination in self._protected
        return not is_ours or self.excuses(flow.source)

    def sweep(self, now: float) -> None:
        self.pardons = {source: until for source, until in self.pardons.items() if until > now}
