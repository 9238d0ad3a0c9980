"""A filter of many taps, as a sum of shifted slices."""
import numpy as np

def fir(x, taps):
    n = len(x) - len(taps) + 1
    y = np.zeros(n)
    for k in range(len(taps)):
        y += taps[k] * x[k:k + n]
    return y

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n in [30_000, 4_000_000]:
        yield fir, (rng.random(n), rng.random(48))
