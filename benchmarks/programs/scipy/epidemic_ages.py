"""odeint on an epidemic in four age groups, for a range of infection rates."""
import numpy as np
from scipy.integrate import odeint

def change(y, t, rate, contacts):
    well, exposed, ill = y[:4], y[4:8], y[8:]
    infections = rate * (1 + 0.2 * np.cos(t / 58)) * well * (contacts @ ill)
    return np.concatenate([-infections, infections - exposed / 3, exposed / 3 - ill / 7])

def peaks(rates, contacts):
    start = np.concatenate([np.full(4, 0.25), np.zeros(4), np.full(4, 1e-4)])
    days = np.linspace(0, 200, 201)
    return np.array([odeint(change, start, days, args=(rate, contacts))[:, 8:].sum(axis=1).max() for rate in rates])

# --- calls
def calls():
    yield peaks, (np.linspace(0.2, 0.6, 25), np.eye(4) + 0.8)
