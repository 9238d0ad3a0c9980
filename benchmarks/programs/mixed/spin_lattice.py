"""An Ising model as a class, with a callback after each sweep."""
import numpy as np

class Lattice:
    def __init__(self, size, beta, seed):
        self.rng = np.random.default_rng(seed)
        self.spins, self.beta, self.flips = self.rng.choice([-1, 1], (size, size)), beta, 0

    def sweep(self):
        n = len(self.spins)
        for i in range(n):
            for j in range(n):
                around = self.spins[i - 1, j] + self.spins[(i + 1) % n, j] + self.spins[i, j - 1] + self.spins[i, (j + 1) % n]
                if self.rng.random() < np.exp(-2 * self.beta * self.spins[i, j] * around):
                    self.spins[i, j] *= -1
                    self.flips += 1

    def run(self, sweeps, callback=None):
        for k in range(sweeps):
            self.sweep()
            if callback:
                callback(k, self)

def spin_lattice(size, sweeps):
    lattice, seen = Lattice(size, 0.3, 0), []

    def cool(k, model):
        model.beta *= 1.01
        seen.append(f"{k}: {model.spins.mean():+.3f}")

    lattice.run(sweeps, cool)
    return seen, lattice.flips

# --- calls
def calls():
    yield spin_lattice, (32, 50)
