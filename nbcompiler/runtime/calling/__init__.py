"""The way into a region's machine code and out of it."""
