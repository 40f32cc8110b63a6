"""`make bench`: deadlines, speed and detection targets, which tests leave alone."""
