"""From feature columns to alerts: the scores of a model, and evidence over time."""
