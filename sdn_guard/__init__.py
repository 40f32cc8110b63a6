"""Stop DDoS floods at the switch port where they enter."""

__version__ = "0.1.0"
