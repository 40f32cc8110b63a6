"""Whom the settings and the operator have put beyond the model's reach."""

from collections.abc import Iterable
from ipaddress import ip_address

from sdn_guard.identities import Flow, Source, is_any
from sdn_guard.settings import Network, Settings


def within(address: bytes, networks: Iterable[Network]) -> bool:
    parsed = None if is_any(address) else ip_address(address)
    return parsed is not None and any(parsed in network for network in networks)


class Policy:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.allowances: set[Network] = set()  # beside those of the settings
        self.pardons: dict[Source, float] = {}  # until when

    @property
    def allowed(self) -> frozenset[Network]:
        return frozenset((*self.settings.allow, *self.allowances))

    def is_allowed(self, address: bytes) -> bool:
        return any(within(address, each) for each in (self.settings.allow, self.allowances) if each)

    def spares(self, flow: Flow, now: float) -> bool:
        source, destination, _ = flow.direction
        protected = self.settings.protect
        # A flood spread over many addresses may include protected ones.
        is_ours = not protected or is_any(destination) or within(destination, protected)
        return not is_ours or self.is_allowed(source) or now < self.pardons.get(flow.source, now)

    def sweep(self, now: float) -> None:
        self.pardons = {source: until for source, until in self.pardons.items() if until > now}
