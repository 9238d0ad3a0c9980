"""An exponential filter along each row of an image, and then down each column."""
import numpy as np

def blur(image, a):
    y = image.copy()
    for j in range(1, y.shape[1]):
        y[:, j] = (1 - a) * y[:, j] + a * y[:, j - 1]
    for i in range(1, y.shape[0]):
        y[i] = (1 - a) * y[i] + a * y[i - 1]
    return y

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n in [220, 2300]:
        yield blur, (rng.random((n, n)), 0.8)
