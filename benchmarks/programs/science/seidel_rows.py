"""Gauss-Seidel on nine points: slices for what is known, and a loop along the row."""
import numpy as np

def sweep(a, sweeps):
    n = len(a)
    for _ in range(sweeps):
        for i in range(1, n - 1):
            a[i, 1:-1] += a[i - 1, :-2] + a[i - 1, 1:-1] + a[i - 1, 2:] + a[i, 2:] + a[i + 1, :-2] + a[i + 1, 1:-1] + a[i + 1, 2:]
            for j in range(1, n - 1):
                a[i, j] = (a[i, j] + a[i, j - 1]) / 9.0
    return a

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n, sweeps in [(200, 20), (2200, 1)]:
        yield sweep, (rng.random((n, n)), sweeps)
