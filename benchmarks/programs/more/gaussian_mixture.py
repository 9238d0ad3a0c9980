"""Expectation-maximisation with diagonal covariances: a log-sum-exp, then weighted moments."""
import numpy as np

def gaussian_mixture(x, means, rounds):
    k = len(means)
    variances, weights = np.ones_like(means), np.full(k, 1 / k)
    for _ in range(rounds):
        distance = ((x[:, None, :] - means) ** 2 / variances).sum(axis=2)
        log_p = np.log(weights) - 0.5 * (distance + np.log(2 * np.pi * variances).sum(axis=1))
        peak = log_p.max(axis=1, keepdims=True)
        log_total = peak + np.log(np.exp(log_p - peak).sum(axis=1, keepdims=True))
        share = np.exp(log_p - log_total)
        counts = share.sum(axis=0)
        means = share.T @ x / counts[:, None]
        variances = share.T @ x**2 / counts[:, None] - means**2 + 1e-6
        weights = counts / len(x)
    return means, variances, weights, log_total.mean()

# --- calls
def calls():
    rng = np.random.default_rng(0)
    centres = rng.uniform(1, 9, (5, 4))
    yield gaussian_mixture, (centres[rng.integers(0, 5, 20_000)] + rng.normal(size=(20_000, 4)), centres + 0.5, 10)
