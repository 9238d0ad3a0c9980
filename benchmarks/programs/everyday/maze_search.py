"""Breadth-first search of a maze of strings, with a deque and a dict of distances."""
import random
from collections import deque

def maze_search(maze, start):
    steps, frontier = {start: 0}, deque([start])
    while frontier:
        row, column = here = frontier.popleft()
        for down, across in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            there = (row + down, column + across)
            if 0 <= there[0] < len(maze) and 0 <= there[1] < len(maze[0]):
                if maze[there[0]][there[1]] != "#" and there not in steps:
                    steps[there] = steps[here] + 1
                    frontier.append(there)
    return max(steps.values()), len(steps)

# --- calls
def calls():
    source = random.Random(1)
    yield maze_search, (["".join(source.choices(".#", [4, 1], k=250)) for _ in range(250)], (125, 125))
