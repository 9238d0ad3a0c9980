"""Leapfrog steps on a membrane, with a sparse Laplacian that the function builds for itself."""
import numpy as np
from scipy import sparse

def ring(n, steps):
    line = sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(n, n))
    laplacian = (sparse.kron(sparse.eye(n), line) + sparse.kron(line, sparse.eye(n))).tocsr()
    x = np.linspace(-1, 1, n)
    u = np.exp(-20 * (x[:, None] ** 2 + x**2)).ravel()
    speed = np.zeros(n * n)
    for _ in range(steps):
        speed += 0.2 * (laplacian.dot(u) - 0.01 * speed)
        u += 0.2 * speed
    return u

# --- calls
def calls():
    yield ring, (40, 5000)
