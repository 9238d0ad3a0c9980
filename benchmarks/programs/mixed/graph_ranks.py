"""Breadth-first distances and ranks on a graph that is a dict of lists."""
from collections import deque
import numpy as np

def distances(links, start):
    seen, queue = {start: 0}, deque([start])
    while queue:
        node = queue.popleft()
        for other in links[node]:
            if other not in seen:
                seen[other] = seen[node] + 1
                queue.append(other)
    return seen

def graph_ranks(links, rounds):
    rank = np.full(len(links), 1 / len(links))
    for _ in range(rounds):
        new = np.full(len(links), 0.15 / len(links))
        for node, others in links.items():
            share = 0.85 * rank[node] / len(others)
            for other in others:
                new[other] += share
        rank = new
    return rank, max(distances(links, int(rank.argmax())).values())

# --- calls
def calls():
    rng = np.random.default_rng(0)
    yield graph_ranks, ({k: rng.integers(0, 2000, 5).tolist() for k in range(2000)}, 15)
