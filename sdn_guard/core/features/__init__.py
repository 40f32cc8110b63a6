"""From rates to the feature columns that a model reads."""
