"""Links, host locations, loop-free forwarding, and packet headers."""
