"""From a graph to something that can be called: variants, the way into a region, and the way back after leaving it."""
