"""The lower triangle of a product with its own transpose, a column at a time."""
import numpy as np

def update(c, a, alpha, beta):
    for i in range(len(a)):
        c[i, :i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, :i + 1] += alpha * a[i, k] * a[:i + 1, k]
    return c

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n, m in [(150, 120), (2300, 30)]:
        yield update, (rng.random((n, n)), rng.random((n, m)), 1.5, 1.2)
