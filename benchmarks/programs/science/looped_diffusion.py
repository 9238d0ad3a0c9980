"""A stencil in a time loop, written as loops."""
import numpy as np

def diffuse(u, rate, steps):
    n, m = u.shape
    new = u.copy()
    for _ in range(steps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                new[i, j] = u[i, j] + rate * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])
        u, new = new, u
    return u

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n, steps in [(150, 60), (1600, 4)]:
        yield diffuse, (rng.random((n, n)), 0.2, steps)
