"""Gaussian elimination with no pivoting, by outer products."""
import numpy as np

def eliminate(a, columns):
    for k in range(columns):
        a[k + 1:, k] /= a[k, k]
        a[k + 1:, k + 1:] -= np.outer(a[k + 1:, k], a[k, k + 1:])
    return a

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n, columns in [(250, 249), (2300, 12)]:
        yield eliminate, (rng.random((n, n)) + n * np.eye(n), columns)
