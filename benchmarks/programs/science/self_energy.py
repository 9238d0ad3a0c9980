"""Chains of small complex matrices over a grid of energies and sites."""
import numpy as np

def self_energy(g, coupling):
    sigma = np.zeros_like(g)
    for e in range(g.shape[0]):
        for site in range(g.shape[1]):
            for k in range(coupling.shape[0]):
                sigma[e, site] += coupling[k] @ g[e, site] @ coupling[k].conj().T
    return sigma

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n, m in [(40, 4), (450, 12)]:
        yield self_energy, (rng.random((n, 20, m, m)) + 1j * rng.random((n, 20, m, m)), rng.random((3, m, m)) + 1j * rng.random((3, m, m)))
