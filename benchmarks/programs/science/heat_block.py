"""Heat in three dimensions, with buffers that are swapped."""
import numpy as np

def conduct(u, k, steps):
    new = u.copy()
    for _ in range(steps):
        c = u[1:-1, 1:-1, 1:-1]
        new[1:-1, 1:-1, 1:-1] = c + k * (u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1]
                                         + u[1:-1, :-2, 1:-1] + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * c)
        u, new = new, u
    return u

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n, steps in [(34, 300), (170, 12)]:
        yield conduct, (rng.random((n, n, n)), 0.1, steps)
