"""The correlation matrix of columns, a row of it at a time."""
import numpy as np

def correlate(data):
    n, m = data.shape
    z = (data - data.mean(axis=0)) / (np.sqrt(n) * data.std(axis=0))
    out = np.eye(m)
    for i in range(m - 1):
        out[i, i + 1:] = out[i + 1:, i] = z[:, i] @ z[:, i + 1:]
    return out

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n, m in [(400, 150), (150_000, 32)]:
        yield correlate, (rng.random((n, m)),)
