"""From switch counters to feature columns."""
