"""Electromagnetic fields on a staggered grid, driven at one edge."""
import numpy as np

def propagate(ex, ey, hz, drive):
    for t in range(len(drive)):
        ey[0, :] = drive[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n, steps in [(150, 400), (1800, 16)]:
        yield propagate, (*(rng.random((n, n)) for _ in range(3)), rng.random(steps))
