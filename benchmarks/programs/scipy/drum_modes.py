"""A drum's displacement as a series of Bessel functions, summed in plain loops."""
import numpy as np
from scipy import special

def displacement(radii, zeros, t):
    height = np.zeros(len(radii))
    for i, r in enumerate(radii):
        for z in zeros:
            weight = 8 / (z**3 * special.j1(z))
            height[i] += weight * special.j0(z * r) * np.cos(z * t)
    return 2 + height

# --- calls
def calls():
    yield displacement, (np.linspace(0, 1, 800), special.jn_zeros(0, 40), 0.3)
