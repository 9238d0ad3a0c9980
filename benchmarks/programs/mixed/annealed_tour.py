"""Simulated annealing on a tour, with a log of the best lengths and a report now and then."""
import math
import numpy as np

def tour_length(order, distance):
    return sum(distance[order[k - 1], order[k]] for k in range(len(order)))

def annealed_tour(points, steps, seed):
    rng = np.random.default_rng(seed)
    distance = np.sqrt(((points[:, None] - points[None]) ** 2).sum(-1))
    order = np.arange(len(points))
    length, history = tour_length(order, distance), []
    for step in range(steps):
        temperature = 0.5 * (1 - step / steps) + 1e-3
        i = rng.integers(1, len(order) - 2)
        j = rng.integers(i + 1, len(order) - 1)
        a, b, c, d = order[i - 1], order[i], order[j], order[j + 1]
        change = distance[a, c] + distance[b, d] - distance[a, b] - distance[c, d]
        if change < 0 or rng.random() < math.exp(-change / temperature):
            order[i : j + 1] = order[i : j + 1][::-1].copy()
            length += change
        if step % 5000 == 0:
            history.append(length)
            print(f"step {step:6d}  length {length:.3f}")
    return order, history

# --- calls
def calls():
    yield annealed_tour, (np.random.default_rng(1).random((60, 2)), 30_000, 2)
