"""Two outer products added to a matrix, and two products with it."""
import numpy as np

def update(a, u1, v1, u2, v2, y, z):
    a += np.outer(u1, v1) + np.outer(u2, v2)
    x = 1.2 * y @ a + z
    return 1.5 * a @ x

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n in [280, 3000]:
        yield update, (rng.random((n, n)), *(rng.random(n) for _ in range(6)))
