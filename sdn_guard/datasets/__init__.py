"""Recorded feature rows."""
