"""Evidence per source, and the blocks that follow from it."""
