"""QR by modified Gram-Schmidt: dots and updates down the columns."""
import numpy as np

def gram_schmidt(a):
    q = a.copy()
    n = q.shape[1]
    r = np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.linalg.norm(q[:, k])
        q[:, k] /= r[k, k]
        for j in range(k + 1, n):
            r[k, j] = q[:, k] @ q[:, j]
            q[:, j] -= r[k, j] * q[:, k]
    return q, r

# --- calls
def calls():
    yield gram_schmidt, (np.random.default_rng(0).uniform(-1, 2, (400, 150)),)
