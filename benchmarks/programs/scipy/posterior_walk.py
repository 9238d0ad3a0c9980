"""Metropolis sampling of a mean and a spread, with a prior and a likelihood from scipy.stats."""
import numpy as np
from scipy import stats

def log_posterior(mean, spread, data):
    prior = stats.norm.logpdf(mean, 0, 10) + stats.gamma.logpdf(spread, 2, scale=2)
    return prior + stats.t.logpdf(data, 5, loc=mean, scale=spread).sum()

def sample(data, steps):
    rng = np.random.default_rng(1)
    chain = np.empty((steps, 2))
    mean, spread = 1.0, 1.0
    current = log_posterior(mean, spread, data)
    for i in range(steps):
        new_mean, new_spread = mean + rng.normal(0, 0.3), abs(spread + rng.normal(0, 0.3))
        proposed = log_posterior(new_mean, new_spread, data)
        if np.log(rng.random()) < proposed - current:
            mean, spread, current = new_mean, new_spread, proposed
        chain[i] = mean, spread
    return chain

# --- calls
def calls():
    yield sample, (np.random.default_rng(0).normal(3, 2, 60), 600)
