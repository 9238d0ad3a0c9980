"""A network of layer objects of two classes, trained with Adam in small batches."""
import numpy as np

class Dense:
    def __init__(self, rng, inputs, outputs):
        self.weights = rng.normal(size=(inputs, outputs)) / inputs**0.5
        self.mean, self.square = np.zeros((inputs, outputs)), np.zeros((inputs, outputs))

    def forward(self, x):
        self.x = x
        return x @ self.weights

    def backward(self, error, step):
        slope, earlier = self.x.T @ error, error @ self.weights.T
        self.mean = 0.9 * self.mean + 0.1 * slope
        self.square = 0.999 * self.square + 0.001 * slope**2
        self.weights -= 0.01 * self.mean / (1 - 0.9**step) / (np.sqrt(self.square / (1 - 0.999**step)) + 1e-4)
        return earlier

class Tanh:
    def forward(self, x):
        self.y = np.tanh(x)
        return self.y

    def backward(self, error, step):
        return error * (1 - self.y**2)

def adam_layers(layers, x, y):
    total = 0.0
    for step in range(1, len(x) // 4 + 1):
        out = x[4 * step - 4 : 4 * step]
        for layer in layers:
            out = layer.forward(out)
        error = out - y[4 * step - 4 : 4 * step]
        total += (error**2).sum()
        for layer in reversed(layers):
            error = layer.backward(error, step)
    return round(total, 4)

# --- calls
def calls():
    rng = np.random.default_rng(5)
    x = rng.normal(size=(6000, 3))
    yield adam_layers, ([Dense(rng, 3, 8), Tanh(), Dense(rng, 8, 2)], x, np.sin(x[:, :2]))
