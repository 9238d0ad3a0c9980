"""Dijkstra's algorithm from many towns, on a dict of lists of roads."""
import heapq
import math
import random

def distances_from(roads, start):
    best, queue = {start: 0.0}, [(0.0, start)]
    while queue:
        so_far, town = heapq.heappop(queue)
        if so_far > best[town]:
            continue
        for other, length in roads[town]:
            if so_far + length < best.get(other, math.inf):
                best[other] = so_far + length
                heapq.heappush(queue, (best[other], other))
    return best

def road_distances(roads, count):
    return [sum(distances_from(roads, start).values()) for start in range(count)]

# --- calls
def calls():
    source = random.Random(2)
    yield road_distances, ({town: [(source.randrange(1500), source.random()) for _ in range(5)] for town in range(1500)}, 50)
