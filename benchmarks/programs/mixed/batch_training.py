"""Mini-batch training from a generator, with settings in a dict and early stopping."""
import numpy as np

SETTINGS = {"rate": 0.05, "decay": 0.97, "patience": 3}

def batches(x, y, size):
    for start in range(0, len(x), size):
        yield x[start : start + size], y[start : start + size]

def batch_training(x, y, epochs):
    weights, bias, rate = np.zeros(x.shape[1]), 0.0, SETTINGS["rate"]
    losses, best, waited = [], float("inf"), 0
    for epoch in range(epochs):
        for features, labels in batches(x, y, 32):
            error = 1 / (1 + np.exp(-(features @ weights + bias))) - labels
            weights -= rate * features.T @ error / len(labels)
            bias -= rate * error.mean()
        p = 1 / (1 + np.exp(-(x @ weights + bias)))
        losses.append(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))
        waited = 0 if losses[-1] < best else waited + 1
        best, rate = min(best, losses[-1]), rate * SETTINGS["decay"]
        if waited > SETTINGS["patience"]:
            print("stopping at epoch", epoch)
            break
    return weights, losses

# --- calls
def calls():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 10))
    yield batch_training, (x, (x @ rng.normal(size=10) + rng.normal(size=4000) > 0).astype(float), 20)
