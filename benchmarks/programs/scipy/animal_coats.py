"""A pattern that grows from the difference of two Gaussian blurs, and is smoothed by ndimage.laplace."""
import numpy as np
from scipy import ndimage

def grow(skin, near, far, steps):
    for _ in range(steps):
        activator = ndimage.gaussian_filter(skin, near)
        inhibitor = ndimage.gaussian_filter(skin, far)
        skin = np.clip(skin + 0.2 * (activator - inhibitor) + 0.05 * ndimage.laplace(skin), 1, 2)
    return skin

# --- calls
def calls():
    yield grow, (1 + np.random.default_rng(0).random((128, 128)), 1.0, 2.5, 100)
