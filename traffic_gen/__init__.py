"""Benign and attack traffic that can reach nothing but emulated hosts."""
