"""Two grids that take turns to be smoothed from each other."""
import numpy as np

def smooth(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])
    return a

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n, steps in [(150, 300), (2200, 8)]:
        yield smooth, (rng.random((n, n)), rng.random((n, n)), steps)
