"""The likeliest path of a hidden Markov model: a small max and argmax on each of many steps, then a walk back."""
import numpy as np

def viterbi(observed, start, transition, emission):
    steps, states = len(observed), len(start)
    log_transition, log_emission = np.log(transition), np.log(emission)
    back = np.zeros((steps, states), dtype=int)
    score = np.log(start) + log_emission[:, observed[0]]
    for t in range(1, steps):
        candidates = score[:, None] + log_transition
        back[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + log_emission[:, observed[t]]
    path = np.empty(steps, dtype=int)
    path[-1] = score.argmax()
    for t in range(steps - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path, score.max()

# --- calls
def calls():
    rng = np.random.default_rng(0)
    transition, emission = rng.dirichlet(np.ones(24), 24), rng.dirichlet(np.ones(40), 24)
    yield viterbi, (rng.integers(0, 40, 8000), np.full(24, 1 / 24), transition, emission)
