"""Which flows are counted, when their counters are read, and the rates that they give."""
