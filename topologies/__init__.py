"""Mininet topologies, for `mn --custom`."""
