"""Conway's life on an endless board, with the live cells in a set."""
import random
from collections import Counter

def life_in_a_set(cells, steps):
    for _ in range(steps):
        counts = Counter((x + dx, y + dy) for x, y in cells for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dx or dy)
        cells = {cell for cell, count in counts.items() if count == 3 or (count == 2 and cell in cells)}
    return sorted(cells)

# --- calls
def calls():
    source = random.Random(11)
    yield life_in_a_set, ({(source.randrange(50), source.randrange(50)) for _ in range(900)}, 100)
