"""minimize on a likelihood that loops over a time series."""
import numpy as np
from scipy.optimize import minimize

def surprise(parameters, returns):
    base, shock, memory = parameters
    if base <= 0 or shock < 0 or memory < 0 or shock + memory >= 1:
        return 1e10
    variance, total = 1.0, 0.0
    for r in returns:
        total += np.log(variance) + r * r / variance
        variance = base + shock * r * r + memory * variance
    return total

def fit(returns):
    return minimize(surprise, [0.1, 0.1, 0.7], args=(returns,), method="Nelder-Mead").x

# --- calls
def calls():
    rng = np.random.default_rng(0)
    yield fit, (rng.normal(size=1000) * (1 + 0.5 * np.sin(np.arange(1000) / 20)),)
