"""Normalised least mean squares: a short reversed window, two dots and an update for each sample."""
import numpy as np

def adaptive_filter(signal, wanted, taps, rate):
    weights = np.zeros(taps)
    error = np.zeros(len(signal))
    for n in range(taps, len(signal)):
        window = signal[n - taps + 1:n + 1][::-1]
        error[n] = wanted[n] - np.dot(weights, window)
        weights += rate * error[n] * window / (1e-6 + np.dot(window, window))
    return weights, error

# --- calls
def calls():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=15_000)
    wanted = np.convolve(signal, rng.normal(size=32))[:15_000] + 0.5 * rng.normal(size=15_000)
    yield adaptive_filter, (signal, wanted, 32, 0.1)
