"""Points drift to the modes of their density, with distances from cdist."""
import numpy as np
from scipy.spatial.distance import cdist

def drift(points, width, steps):
    centres = points.copy()
    for _ in range(steps):
        weights = np.exp(-cdist(centres, points, "sqeuclidean") / width**2)
        centres = weights @ points / weights.sum(axis=1, keepdims=True)
    return centres

# --- calls
def calls():
    rng = np.random.default_rng(0)
    yield drift, (5 + rng.normal(size=(600, 2)) + 4 * rng.integers(0, 3, (600, 1)), 1.0, 30)
