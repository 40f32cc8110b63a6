"""The settings in force."""

from sdn_guard.settings import Settings


class Configuration:
    """Holds the current Settings. Every part of the core shares one, so a reload reaches all."""

    def __init__(self, settings: Settings) -> None:
        self.replace(settings)

    def replace(self, settings: Settings) -> None:
        self.settings = settings
        self.trusted_ports = frozenset(settings.trusted_ports)
        self.shared_ports = self.trusted_ports.union(settings.uplink_ports)
