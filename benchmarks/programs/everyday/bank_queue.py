"""A discrete-event simulation of tellers, with a heap of events that have names."""
import heapq
import random
from collections import deque

def bank_queue(tellers, until, source):
    events, waiting, waits, free = [(0.0, "arrival")], deque(), [], tellers
    while events:
        now, kind = heapq.heappop(events)
        if kind == "arrival":
            waiting.append(now)
            if now < until:
                heapq.heappush(events, (now + source.expovariate(1.0), "arrival"))
        else:
            free += 1
        while free and waiting:
            free -= 1
            waits.append(now - waiting.popleft())
            heapq.heappush(events, (now + source.uniform(1, 4), "departure"))
    return sum(waits) / len(waits), max(waits)

# --- calls
def calls():
    yield bank_queue, (3, 80_000, random.Random(4))
