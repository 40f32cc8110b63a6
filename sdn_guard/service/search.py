"""What an operator types to find blocks, events and list entries."""

from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from socket import AF_INET, AF_INET6, inet_pton

_LARGEST_ID = 2**63 - 1  # SQLite's largest integer


@dataclass(frozen=True)
class Search:
    """A block's id, an address or a prefix is matched exactly. Other text may be anywhere."""

    block_id: int | None = None
    network: IPv4Network | IPv6Network | None = None
    text: str = ""

    @classmethod
    def parse(cls, typed: str) -> Search:
        text = typed.strip().lower()
        if text.isdecimal():
            return cls(block_id=min(int(text), _LARGEST_ID))
        try:
            return cls(network=ip_network(text, strict=False))
        except ValueError:
            return cls(text=text)

    def finds(
        self, block_id: int | None, source: str | None, victim: str | None, text: str
    ) -> bool:
        if self.block_id is not None:
            return block_id == self.block_id
        if self.spellings:
            return source in self.spellings or victim in self.spellings
        if self.network:
            return _overlaps(source, self.network) or _overlaps(victim, self.network)
        return self.text in f"{source or ''} {victim or ''} {text}".lower()

    @cached_property
    def spellings(self) -> frozenset[str]:
        """If it is one address: that address, and every prefix that holds it."""
        if not self.network or self.network.num_addresses > 1:
            return frozenset()
        lengths = range(self.network.max_prefixlen + 1)
        prefixes = (self.network.supernet(new_prefix=length) for length in lengths)
        return frozenset(map(str, [ip_address(self.network.network_address.packed), *prefixes]))


def _overlaps(subject: str | None, network: IPv4Network | IPv6Network) -> bool:
    """Whether an address or a prefix shares any address with the network."""
    address, _, length = (subject or "").partition("/")
    try:
        # Faster than the ipaddress module, and this is done for every row.
        number = int.from_bytes(inet_pton(AF_INET if network.version == 4 else AF_INET6, address))
    except OSError:  # "any", or of the other family
        return False
    host_bits = network.max_prefixlen - min(network.prefixlen, int(length or network.prefixlen))
    return number >> host_bits == int(network.network_address) >> host_bits
