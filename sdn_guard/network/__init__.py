"""Links, host locations and loop-free forwarding."""
