"""From colour bytes to grey, a separable blur as a loop over shifts, Sobel gradients and a threshold."""
import numpy as np

def blur(image, kernel):
    n = len(kernel)
    rows = np.zeros((image.shape[0], image.shape[1] - n + 1), dtype=image.dtype)
    for k, weight in enumerate(kernel):
        rows += weight * image[:, k:k + rows.shape[1]]
    out = np.zeros((rows.shape[0] - n + 1, rows.shape[1]), dtype=image.dtype)
    for k, weight in enumerate(kernel):
        out += weight * rows[k:k + out.shape[0]]
    return out

def edge_map(rgb, kernel, threshold):
    rgb = rgb.astype(np.float32)
    s = blur(0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2], kernel)
    gx = s[:-2, 2:] + 2 * s[1:-1, 2:] + s[2:, 2:] - s[:-2, :-2] - 2 * s[1:-1, :-2] - s[2:, :-2]
    gy = s[2:, :-2] + 2 * s[2:, 1:-1] + s[2:, 2:] - s[:-2, :-2] - 2 * s[:-2, 1:-1] - s[:-2, 2:]
    strength = np.sqrt(gx**2 + gy**2)
    strength[strength < threshold] = 0
    return np.clip(strength, 0, 255).astype(np.uint8)

# --- calls
def calls():
    rgb = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), dtype=np.uint8)
    yield edge_map, (rgb, np.array([1, 4, 6, 4, 1], dtype=np.float32) / 16, 40.0)
