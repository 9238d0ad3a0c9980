"""Burgers' equation by a spectral method, with the real transforms of scipy.fft."""
import numpy as np
from scipy import fft

def slope(u, k, viscosity):
    modes = fft.rfft(u)
    return -u * fft.irfft(1j * k * modes) - viscosity * fft.irfft(k**2 * modes)

def steepen(u, viscosity, dt, steps):
    k = np.arange(len(u) // 2 + 1.0)
    for _ in range(steps):
        half = u + 0.5 * dt * slope(u, k, viscosity)
        u = u + dt * slope(half, k, viscosity)
    return u

# --- calls
def calls():
    yield steepen, (2 + np.sin(np.linspace(0, 2 * np.pi, 128, endpoint=False)), 0.05, 1e-3, 1500)
