"""A wave equation that keeps snapshots, and warns if it grows too large."""
import warnings
import numpy as np

def field_snapshots(size, steps):
    x = np.linspace(-1, 1, size)
    now = np.exp(-200 * (x[:, None] ** 2 + x**2))
    before, snapshots = now.copy(), {}
    for step in range(steps):
        after = np.zeros_like(now)
        curvature = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * now[1:-1, 1:-1]
        after[1:-1, 1:-1] = 2 * now[1:-1, 1:-1] - before[1:-1, 1:-1] + 0.25 * curvature
        before, now = now, after
        if np.abs(now).max() > 10:
            warnings.warn(f"unstable at step {step}")
            break
        if step % 100 == 0:
            snapshots[f"t={step}"] = now[::8, ::8].round(6)
    return snapshots

# --- calls
def calls():
    yield field_snapshots, (128, 600)
