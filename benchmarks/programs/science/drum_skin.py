"""The wave equation, with a new array for each step and a source at one point."""
import numpy as np

def ring(u, c2, steps):
    before = u.copy()
    for t in range(steps):
        after = np.zeros_like(u)
        after[1:-1, 1:-1] = (2 * u[1:-1, 1:-1] - before[1:-1, 1:-1]
                             + c2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]))
        after[40, 40] += 0.01 * t
        before, u = u, after
    return u

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n, steps in [(140, 400), (1800, 16)]:
        yield ring, (rng.random((n, n)), 0.2, steps)
