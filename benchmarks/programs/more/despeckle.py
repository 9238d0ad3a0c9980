"""A median filter as it is usually first written: a small NumPy call for each pixel."""
import numpy as np

def despeckle(image, limit):
    clean = image.copy()
    for i in range(1, image.shape[0] - 1):
        for j in range(1, image.shape[1] - 1):
            middle = np.median(image[i - 1:i + 2, j - 1:j + 2])
            if abs(image[i, j] - middle) > limit:
                clean[i, j] = middle
    return clean

# --- calls
def calls():
    yield despeckle, (np.random.default_rng(0).random((150, 150)), 0.3)
