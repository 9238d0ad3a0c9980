"""The words of the memory handler in `recycling.py`: NumPy's own `malloc` and `free`, and the blocks that it keeps."""

MALLOC, FREE, BLOCKS = range(3)
PLACES = 4
LEAST_BYTES, MOST_BYTES = 1 << 20, 1 << 27
"""Of a block that is kept. All the blocks together are no more than the most."""
