"""An implicit step down each column of an atmosphere, by the Thomas algorithm."""
import numpy as np

def mix(theta, k):
    levels = theta.shape[2]
    c, d = np.empty_like(theta), np.empty_like(theta)
    c[:, :, 0] = -k[:, :, 0] / (1 + k[:, :, 0])
    d[:, :, 0] = theta[:, :, 0] / (1 + k[:, :, 0])
    for z in range(1, levels):
        pivot = 1 / (1 + 2 * k[:, :, z] + k[:, :, z] * c[:, :, z - 1])
        c[:, :, z] = -k[:, :, z] * pivot
        d[:, :, z] = (theta[:, :, z] + k[:, :, z] * d[:, :, z - 1]) * pivot
    for z in range(levels - 2, -1, -1):
        d[:, :, z] -= c[:, :, z] * d[:, :, z + 1]
    return d

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n in [24, 220]:
        yield mix, (rng.random((n, n, 40)), rng.random((n, n, 40)))
