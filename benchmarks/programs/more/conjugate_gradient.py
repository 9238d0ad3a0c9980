"""A matrix-free solver: a stencil, two dots and three updates on each round."""
import numpy as np

def apply_operator(u):
    out = 4.2 * u
    out[1:, :] -= u[:-1, :]
    out[:-1, :] -= u[1:, :]
    out[:, 1:] -= u[:, :-1]
    out[:, :-1] -= u[:, 1:]
    return out

def conjugate_gradient(b, tolerance=1e-10, most=200):
    x = np.zeros_like(b)
    r = b.copy()
    p = r.copy()
    rs = np.sum(r * r)
    for _ in range(most):
        ap = apply_operator(p)
        alpha = rs / np.sum(p * ap)
        x += alpha * p
        r -= alpha * ap
        rs_new = np.sum(r * r)
        if np.sqrt(rs_new) < tolerance:
            break
        p = r + (rs_new / rs) * p
        rs = rs_new
    return x

# --- calls
def calls():
    yield conjugate_gradient, (np.random.default_rng(0).random((300, 300)),)
