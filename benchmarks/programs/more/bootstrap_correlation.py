"""Gathers by a table of resamples, the moments of each row, and the standard error of the results."""
import numpy as np

def standardise(v):
    return (v - v.mean(axis=1, keepdims=True)) / v.std(axis=1, ddof=1, keepdims=True)

def bootstrap_correlation(x, y, resamples):
    r = (standardise(x[resamples]) * standardise(y[resamples])).sum(axis=1) / (resamples.shape[1] - 1)
    z = np.arctanh(r)
    return r, np.tanh(z.mean() - 1.96 * z.std()), np.tanh(z.mean() + 1.96 * z.std())

# --- calls
def calls():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    yield bootstrap_correlation, (x, x + rng.normal(size=1000), rng.integers(0, 1000, (2000, 1000)))
