"""A D2Q9 fluid: streaming by np.roll, bounce-back through a mask, and sums over a short first axis."""
import numpy as np

CX = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1])
CY = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
OPPOSITE = np.array([0, 3, 4, 1, 2, 7, 8, 5, 6])

def lattice_boltzmann(f, solid, tau, steps):
    for _ in range(steps):
        for i in range(9):
            f[i] = np.roll(np.roll(f[i], CX[i], axis=1), CY[i], axis=0)
        rho = f.sum(axis=0)
        ux = np.sum(f * CX[:, None, None], axis=0) / rho
        uy = np.sum(f * CY[:, None, None], axis=0) / rho
        cu = 3 * (CX[:, None, None] * ux + CY[:, None, None] * uy)
        equilibrium = rho * WEIGHTS[:, None, None] * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))
        f = np.where(solid, f[OPPOSITE], f - (f - equilibrium) / tau)
    return f

# --- calls
def calls():
    f = WEIGHTS[:, None, None] * (1 + 0.01 * np.random.default_rng(0).random((9, 80, 240)))
    f[1] += 0.05
    y, x = np.ogrid[:80, :240]
    yield lattice_boltzmann, (f, (x - 60) ** 2 + (y - 40) ** 2 < 100, 0.7, 30)
