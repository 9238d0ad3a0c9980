"""dblquad for the potential above a charged disc, at a row of points."""
import numpy as np
from scipy.integrate import dblquad

def potentials(offsets, height):
    found = np.empty(len(offsets))
    for i, offset in enumerate(offsets):
        field = lambda r, angle: r * np.exp(-r) / np.sqrt(r**2 + offset**2 - 2 * r * offset * np.cos(angle) + height**2)
        found[i] = dblquad(field, 0, 2 * np.pi, 0, 1)[0]
    return found

# --- calls
def calls():
    yield potentials, (np.linspace(0, 1.5, 15), 0.2)
