"""Questions that passes ask of a graph. Only `magnitudes` adds nodes, for the bounds that it finds."""
