"""The addresses and prefixes that an operator has blocked."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from sdn_guard.core.identities import Source
from sdn_guard.core.mitigation.policy import Prefixes
from sdn_guard.errors import UserError
from sdn_guard.settings import Network

# Manual blocks, and the prefixes among them (lab): their budget.
MAX_MANUAL_BLOCKS, MAX_BLOCKED_PREFIXES = 10_000, 64
# Sources (lab): the ports at which one address is blocked; and for a prefix, a whole /24.
SOURCES_PER_ADDRESS, SOURCES_PER_PREFIX = 16, 256


def is_one_address(network: Network) -> bool:
    return network.prefixlen == network.max_prefixlen


def subject_text(network: Network) -> str:
    """An address is written without its prefix length."""
    return str(network.network_address if is_one_address(network) else network)


@dataclass
class ManualBlock:
    """It becomes a Block for each of its addresses, at each port where that turns up."""

    network: Network
    until: float
    note: str
    sources: set[Source] = field(default_factory=set)
    is_full: bool = False  # a source has turned up for which it had no room

    def admit(self, source: Source) -> bool:
        """Count a source against the budget, and say whether there is room for it."""
        budget = SOURCES_PER_ADDRESS if is_one_address(self.network) else SOURCES_PER_PREFIX
        if source not in self.sources and len(self.sources) >= budget:
            self.is_full = True
            return False
        self.sources.add(source)
        return True


class ManualBlocks:
    """Keeps the manual blocks within their budget, and finds the one that covers an address."""

    def __init__(self) -> None:
        self._by_network: dict[Network, ManualBlock] = {}
        self._networks = Prefixes()
        self._prefix_count = 0

    def __len__(self) -> int:
        return len(self._by_network)

    def __iter__(self) -> Iterator[ManualBlock]:
        return iter(list(self._by_network.values()))

    def of(self, network: Network) -> ManualBlock | None:
        return self._by_network.get(network)

    def covering(self, address: bytes) -> ManualBlock | None:
        """Of several, the one that lasts longest."""
        return max(self._around(address), key=attrgetter("until"), default=None)

    def admit(self, source: Source) -> bool:
        """Count a source against each that covers it, and say whether any has room."""
        have_room = [each.admit(source) for each in self._around(source.address)]
        return any(have_room)

    def add(self, network: Network, until: float, note: str) -> ManualBlock:
        """A network that is blocked already gets the new time. Its note stays if none is given."""
        if earlier := self.of(network):
            earlier.until, earlier.note = until, note or earlier.note
            return earlier
        if len(self) >= MAX_MANUAL_BLOCKS:
            raise UserError(f"there are {MAX_MANUAL_BLOCKS:,} manual blocks already")
        if not is_one_address(network):
            if self._prefix_count >= MAX_BLOCKED_PREFIXES:
                raise UserError(f"{MAX_BLOCKED_PREFIXES} prefixes are blocked already")
            self._prefix_count += 1
        self._by_network[network] = ManualBlock(network, until, note)
        self._networks.add(network)
        return self._by_network[network]

    def remove(self, network: Network) -> None:
        del self._by_network[network]
        self._networks.remove(network)
        if not is_one_address(network):
            self._prefix_count -= 1

    def expire(self, now: float) -> None:
        for each in self:
            if each.until <= now:
                self.remove(each.network)

    def _around(self, address: bytes) -> list[ManualBlock]:
        return [self._by_network[network] for network in self._networks.containing(address)]
