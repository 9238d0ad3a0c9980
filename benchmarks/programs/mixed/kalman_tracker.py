"""A Kalman filter as a class, called once for each measurement, some of which are missing."""
import numpy as np

class Tracker:
    def __init__(self, dt):
        self.f = np.eye(4) + dt * np.eye(4, k=2)
        self.h, self.q, self.r = np.eye(2, 4), 1e-3 * np.eye(4), 0.25 * np.eye(2)
        self.x, self.p, self.missed = np.zeros(4), np.eye(4), 0

    def step(self, z):
        self.x = self.f @ self.x
        self.p = self.f @ self.p @ self.f.T + self.q
        if np.isnan(z[0]):
            self.missed += 1
            return self.x
        gain = self.p @ self.h.T @ np.linalg.inv(self.h @ self.p @ self.h.T + self.r)
        self.x = self.x + gain @ (z - self.h @ self.x)
        self.p = self.p - gain @ self.h @ self.p
        return self.x

def kalman_tracker(measurements):
    tracker = Tracker(0.1)
    path = np.array([tracker.step(z) for z in measurements])
    print(f"{tracker.missed} of {len(path)} were missing")
    return path

# --- calls
def calls():
    rng = np.random.default_rng(0)
    z = 50 + np.cumsum(rng.normal(0.1, 0.1, (3000, 2)), 0)
    z[rng.random(3000) < 0.05] = np.nan
    yield kalman_tracker, (z,)
