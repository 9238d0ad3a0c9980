"""Bilinear resampling along a displacement field: a grid, clipped indices and four gathers."""
import numpy as np

def warp_image(image, flow):
    h, w = image.shape
    y, x = np.meshgrid(np.arange(h), np.arange(w), indexing="ij")
    y, x = np.clip(y + flow[..., 0], 0, h - 1), np.clip(x + flow[..., 1], 0, w - 1)
    y0, x0 = np.floor(y).astype(int), np.floor(x).astype(int)
    y1, x1 = np.minimum(y0 + 1, h - 1), np.minimum(x0 + 1, w - 1)
    fy, fx = y - y0, x - x0
    top = image[y0, x0] * (1 - fx) + image[y0, x1] * fx
    bottom = image[y1, x0] * (1 - fx) + image[y1, x1] * fx
    return top * (1 - fy) + bottom * fy

# --- calls
def calls():
    rng = np.random.default_rng(0)
    yield warp_image, (rng.random((900, 1000)), 3 * rng.normal(size=(900, 1000, 2)))
