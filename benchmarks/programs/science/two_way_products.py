"""A matrix times a vector, and another vector times the same matrix."""
import numpy as np

def both(a, p, r, rounds):
    for _ in range(rounds):
        q, s = a @ p, r @ a
        p, r = s / np.abs(s).max(), q / np.abs(q).max()
    return p, r

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n, rounds in [(250, 300), (3500, 4)]:
        yield both, (rng.random((n, n + 50)), rng.random(n + 50), rng.random(n), rounds)
