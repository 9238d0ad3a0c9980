"""Follow a hidden state with weighted particles: a running sum, a search and a gather on each step."""
import numpy as np

def particle_filter(particles, observed, kicks, offsets):
    count = len(particles)
    estimates = np.empty(len(observed))
    for t in range(len(observed)):
        particles = 0.9 * particles + kicks[t]
        weights = np.exp(-0.5 * (observed[t] - particles) ** 2)
        weights /= weights.sum()
        estimates[t] = weights @ particles
        chosen = np.searchsorted(np.cumsum(weights), (offsets[t] + np.arange(count)) / count)
        particles = particles[np.minimum(chosen, count - 1)]
    return estimates

# --- calls
def calls():
    rng = np.random.default_rng(0)
    yield particle_filter, (rng.normal(size=2000), rng.normal(3, 1, 300), rng.normal(size=(300, 2000)), rng.random(300))
