"""Navier-Stokes in a box with a moving lid: a pressure solve inside a time loop, and walls set by slices."""
import numpy as np

def solve_pressure(p, b, dx, sweeps):
    for _ in range(sweeps):
        pn = p.copy()
        p[1:-1, 1:-1] = (pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1] - dx**2 * b) / 4
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0

def advance(w, un, vn, dx, dt, nu):
    mid = w[1:-1, 1:-1]
    carried = un * (mid - w[1:-1, :-2]) + vn * (mid - w[:-2, 1:-1])
    spread = w[1:-1, 2:] + w[1:-1, :-2] + w[2:, 1:-1] + w[:-2, 1:-1] - 4 * mid
    return mid - dt / dx * carried + nu * dt / dx**2 * spread

def cavity_flow(n, steps, dt=0.0004, rho=1.0, nu=0.1):
    dx = 2 / (n - 1)
    u, v, p = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n))
    for _ in range(steps):
        ux, uy = (u[1:-1, 2:] - u[1:-1, :-2]) / (2 * dx), (u[2:, 1:-1] - u[:-2, 1:-1]) / (2 * dx)
        vx, vy = (v[1:-1, 2:] - v[1:-1, :-2]) / (2 * dx), (v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * dx)
        solve_pressure(p, rho * ((ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2), dx, 30)
        un, vn = u[1:-1, 1:-1].copy(), v[1:-1, 1:-1].copy()
        u[1:-1, 1:-1] = advance(u, un, vn, dx, dt, nu) - dt / (2 * rho * dx) * (p[1:-1, 2:] - p[1:-1, :-2])
        v[1:-1, 1:-1] = advance(v, un, vn, dx, dt, nu) - dt / (2 * rho * dx) * (p[2:, 1:-1] - p[:-2, 1:-1])
        u[-1, :] = 1
    return u, v, p

# --- calls
def calls():
    yield cavity_flow, (121, 30)
