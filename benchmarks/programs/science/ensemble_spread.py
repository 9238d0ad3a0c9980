"""A small system solved for each member of an ensemble, with temporaries of its own."""
import numpy as np

def spread(members, forcing):
    out = np.empty(len(members))
    for i in range(len(members)):
        anomaly = members[i] - members[i].mean(axis=0)
        weights = np.linalg.solve(anomaly.T @ anomaly + np.eye(anomaly.shape[1]), forcing)
        out[i] = np.abs(anomaly @ weights).max()
    return out

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n in [200, 16_000]:
        yield spread, (rng.random((n, 30, 10)), rng.random(10))
