"""Particles that drift in a periodic box, and the entropy of their histogram on each step."""
import numpy as np

def periodic_mixing(x, v, box, steps):
    entropy = np.empty(steps)
    for step in range(steps):
        x = (x + 0.05 * v) % box
        counts, _ = np.histogram(x, 64, (0.0, box))
        p = counts[counts > 0] / len(x)
        entropy[step] = -(p * np.log(p)).sum()
    return entropy

# --- calls
def calls():
    rng = np.random.default_rng(0)
    yield periodic_mixing, (rng.random(50_000), rng.normal(size=50_000), 10.0, 60)
