"""The pressure step of an incompressible flow, with its boundary conditions."""
import numpy as np

def pressure(p, b, dx, dy, rounds):
    for _ in range(rounds):
        pn = p.copy()
        p[1:-1, 1:-1] = (((pn[1:-1, 2:] + pn[1:-1, :-2]) * dy**2 + (pn[2:, 1:-1] + pn[:-2, 1:-1]) * dx**2) / (2 * (dx**2 + dy**2))
                         - dx**2 * dy**2 / (2 * (dx**2 + dy**2)) * b[1:-1, 1:-1])
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0
    return p

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n, rounds in [(121, 500), (1800, 16)]:
        yield pressure, (rng.random((n, n)), rng.random((n, n)), 0.02, 0.03, rounds)
