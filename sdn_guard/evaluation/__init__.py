"""Train detectors, score them honestly, and explain them. docs/evaluation.md is the manual."""
