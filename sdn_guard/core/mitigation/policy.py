"""Whom the settings and the operator have put beyond the model's reach."""

from collections import defaultdict
from collections.abc import Iterable

from sdn_guard.core.configuration import Configuration
from sdn_guard.core.identities import Flow, Source, is_any
from sdn_guard.errors import UserError
from sdn_guard.settings import MAX_PREFIXES, Network

# Sources (lab): past this many, the oldest pardon ends.
MAX_PARDONS = 100_000


class Prefixes:
    """A set of networks. It looks an address up in a time that does not grow with their number."""

    def __init__(self, networks: Iterable[Network] = ()) -> None:
        self.networks: set[Network] = set()
        self._by_shape: dict[tuple[int, int], set[int]] = defaultdict(set)  # length, host bits
        for network in networks:
            self.add(network)

    def add(self, network: Network) -> None:
        host_bits = network.max_prefixlen - network.prefixlen
        first = network.network_address
        self._by_shape[len(first.packed), host_bits].add(int(first) >> host_bits)
        self.networks.add(network)

    def __contains__(self, address: bytes) -> bool:
        number = int.from_bytes(address, "big")
        shapes = self._by_shape.items()
        return any(
            len(address) == size and number >> bits in known for (size, bits), known in shapes
        )


class Policy:
    """Keeps the allow-list and the pardons, and says which flows must be left alone."""

    def __init__(self, config: Configuration) -> None:
        self._config = config
        self._added: set[Network] = set()  # to the allow-list, beside those of the settings
        self._pardons: dict[Source | bytes, float] = {}  # until when; an address is at every port
        self.settings_changed()

    def settings_changed(self) -> None:
        settings = self._config.settings
        self.allowed = Prefixes((*settings.allow, *self._added))
        self._protected = Prefixes(settings.protect)

    def allow(self, network: Network) -> None:
        if len(self._added) >= MAX_PREFIXES:
            raise UserError(f"the allow-list has {MAX_PREFIXES:,} entries already")
        self._added.add(network)
        self.allowed.add(network)

    def disallow(self, network: Network) -> None:
        if network not in self._added:
            if network in self._config.settings.allow:
                raise UserError(f"{network} is allowed by the settings: change it there")
            raise LookupError(f"{network} is not on the allow-list")
        self._added.remove(network)
        self.settings_changed()

    def pardon(self, whom: Source | bytes, now: float) -> None:
        self._pardons[whom] = now + self._config.settings.pardon_seconds
        if len(self._pardons) > MAX_PARDONS:
            del self._pardons[next(iter(self._pardons))]

    def end_pardon(self, address: bytes) -> None:
        self._pardons.pop(address, None)

    def spares_source(self, source: Source) -> bool:
        address = source.address
        is_pardoned = source in self._pardons or address in self._pardons
        return is_pardoned or address in self.allowed or source.port in self._config.trusted_ports

    def spares(self, flow: Flow) -> bool:
        destination, protects_all = flow.direction.destination, not self._config.settings.protect
        # A flood spread over many addresses may include protected ones.
        is_protected = protects_all or is_any(destination) or destination in self._protected
        return not is_protected or self.spares_source(flow.source)

    def sweep(self, now: float) -> None:
        self._pardons = {whom: until for whom, until in self._pardons.items() if until > now}
