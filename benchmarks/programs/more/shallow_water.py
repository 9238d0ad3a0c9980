"""Rotating shallow water by the Lax-Friedrichs scheme, with np.pad for the walls and a step set by the fastest wave."""
import numpy as np

def step(q, flux_x, flux_y, ratio):
    q, flux_x, flux_y = np.pad(q, 1, mode="edge"), np.pad(flux_x, 1, mode="edge"), np.pad(flux_y, 1, mode="edge")
    mean = 0.25 * (q[2:, 1:-1] + q[:-2, 1:-1] + q[1:-1, 2:] + q[1:-1, :-2])
    return mean - 0.5 * ratio * (flux_x[1:-1, 2:] - flux_x[1:-1, :-2] + flux_y[2:, 1:-1] - flux_y[:-2, 1:-1])

def shallow_water(h, dx, duration, g=9.81, coriolis=0.1):
    hu, hv, t = np.zeros_like(h), np.zeros_like(h), 0.0
    while t < duration:
        u, v = hu / h, hv / h
        dt = 0.4 * dx / np.max(np.maximum(np.abs(u), np.abs(v)) + np.sqrt(g * h))
        pressure = 0.5 * g * h**2
        h, hu, hv = (
            step(h, hu, hv, dt / dx),
            step(hu, hu * u + pressure, hu * v, dt / dx) + dt * coriolis * hv,
            step(hv, hv * u, hv * v + pressure, dt / dx) - dt * coriolis * hu,
        )
        t += dt
    return h, hu, hv

# --- calls
def calls():
    y, x = np.mgrid[-1:1:200j, -1:1:200j]
    yield shallow_water, (1 + 0.3 * np.exp(-30 * (x**2 + y**2)), 0.01, 0.05)
