"""Crank-Nicolson steps for a rod whose conductivity depends on its temperature, by solve_banded."""
import numpy as np
from scipy.linalg import solve_banded

def cool(u, rate, steps):
    bands = np.zeros((3, len(u)))
    for _ in range(steps):
        r = rate * (1 + 0.1 * u)
        bands[0, 1:], bands[1], bands[2, :-1] = -r[:-1], 1 + 2 * r, -r[1:]
        right = (1 - 2 * r) * u
        right[1:] += r[1:] * u[:-1]
        right[:-1] += r[:-1] * u[1:]
        u = solve_banded((1, 1), bands, right)
    return u

# --- calls
def calls():
    yield cool, (1 + np.sin(np.linspace(0, np.pi, 200)), 0.4, 3000)
