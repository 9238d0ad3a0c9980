"""The Thomas algorithm on many systems at once, a row of them at a time."""
import numpy as np

def tridiagonal_batch(lower, diagonal, upper, rhs):
    n = rhs.shape[0]
    c, d = np.empty_like(rhs), np.empty_like(rhs)
    c[0] = upper[0] / diagonal[0]
    d[0] = rhs[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - lower[i] * c[i - 1]
        c[i] = upper[i] / pivot
        d[i] = (rhs[i] - lower[i] * d[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        d[i] -= c[i] * d[i + 1]
    return d

# --- calls
def calls():
    lower, diagonal, upper, rhs = np.random.default_rng(0).random((4, 5000, 200))
    yield tridiagonal_batch, (lower, diagonal + 3, upper, rhs)
