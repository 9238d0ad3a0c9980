"""Q-learning on a cliff walk, with a defaultdict of values and an environment object."""
import random
from collections import defaultdict

MOVES = [(-1, 0), (1, 0), (0, -1), (0, 1)]

class Cliff:
    def __init__(self, rows, columns):
        self.rows, self.columns, self.place = rows, columns, (0, 0)

    def reset(self):
        self.place = (0, 0)
        return self.place

    def step(self, action):
        down, across = MOVES[action]
        row = min(max(self.place[0] + down, 0), self.rows - 1)
        column = min(max(self.place[1] + across, 0), self.columns - 1)
        if row == 0 and 0 < column < self.columns - 1:
            return self.reset(), -100, False
        self.place = (row, column)
        return self.place, -1, self.place == (0, self.columns - 1)

def cliff_learning(world, episodes):
    random.seed(0)
    q, returns = defaultdict(float), []
    for _ in range(episodes):
        state, total, done = world.reset(), 0, False
        while not done:
            if random.random() < 0.1:
                action = random.randrange(4)
            else:
                action = max(range(4), key=lambda a: q[state, a])
            following, reward, done = world.step(action)
            q[state, action] += 0.5 * (reward + max(q[following, a] for a in range(4)) - q[state, action])
            state, total = following, total + reward
        returns.append(total)
    return returns

# --- calls
def calls():
    yield cliff_learning, (Cliff(4, 12), 2000)
