"""Sealed experiments on real Open vSwitch."""
