"""Fitting a model to many noisy curves with SciPy, which calls the model back."""
import numpy as np
from scipy.optimize import curve_fit

def decay(t, height, rate, floor):
    return height * np.exp(-rate * t) + floor

def curve_fits(t, curves):
    found = []
    for curve in curves:
        best, _ = curve_fit(decay, t, curve, p0=(1.0, 1.0, 0.0))
        found.append(round(float(best[1]), 4))
    return found

# --- calls
def calls():
    t = np.linspace(0, 4, 60)
    yield curve_fits, (t, 2 * np.exp(-1.3 * t) + 0.5 + np.random.default_rng(0).normal(0, 0.02, (150, 60)))
