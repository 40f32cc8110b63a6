"""From alerts and the commands of an operator to blocks and rate limits."""
