"""A signal convolved with a pulse, and the level of its noise."""
import numpy as np

def detect(x, pulse):
    score = np.convolve(x, pulse[::-1], mode="same")
    noise = np.partition(np.abs(score), len(score) // 2)[len(score) // 2]
    return (np.abs(score) > 4 * noise).sum(), score.max(), score.min()

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n in [30_000, 4_000_000]:
        yield detect, (rng.normal(size=n), np.hanning(25))
