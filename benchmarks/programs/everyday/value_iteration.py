"""Value iteration on a decision process that is held in nested dicts."""
import random

def value_iteration(moves, discount):
    value = {state: 0.0 for state in moves}
    while True:
        change = 0.0
        for state, actions in moves.items():
            best = max(sum(p * (reward + discount * value[to]) for p, to, reward in outcomes) for outcomes in actions.values())
            change, value[state] = max(change, abs(best - value[state])), best
        if change < 1e-6:
            return value

# --- calls
def calls():
    source = random.Random(15)
    moves = {s: {a: [(0.25, source.randrange(200), source.random()) for _ in range(4)] for a in "NESW"} for s in range(200)}
    yield value_iteration, (moves, 0.95)
