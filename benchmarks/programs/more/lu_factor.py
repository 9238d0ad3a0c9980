"""Gaussian elimination with partial pivoting: a row swap and a rank-one update on each step."""
import numpy as np

def lu_factor(a):
    a = a.copy()
    n = len(a)
    order = np.arange(n)
    for k in range(n - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        if p != k:
            a[[k, p]] = a[[p, k]]
            order[k], order[p] = order[p], order[k]
        a[k + 1:, k] /= a[k, k]
        a[k + 1:, k + 1:] -= np.outer(a[k + 1:, k], a[k, k + 1:])
    return a, order

# --- calls
def calls():
    yield lu_factor, (np.random.default_rng(0).normal(size=(400, 400)),)
