"""A sum of spherical waves from a line of sources, at each point of a screen."""
import numpy as np

def field(x, y, sources, k):
    total = np.zeros((len(y), len(x)), dtype=complex)
    for s in sources:
        r = np.sqrt((x - s) ** 2 + y[:, None] ** 2)
        total += np.exp(1j * k * r) / r
    return np.abs(total) ** 2

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n, count in [(120, 40), (1500, 4)]:
        yield field, (np.linspace(-1, 1, n), np.linspace(0.1, 2, n), np.linspace(-0.1, 0.1, count), 60.0)
