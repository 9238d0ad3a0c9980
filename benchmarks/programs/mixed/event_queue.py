"""A queue with several servers, simulated with a heap of events."""
import heapq
import numpy as np

def event_queue(arrivals, services, servers):
    free_at, waits = [0.0] * servers, np.empty(len(arrivals))
    now = 0.0
    for k, (gap, service) in enumerate(zip(arrivals, services)):
        now += gap
        start = max(now, heapq.heappop(free_at))
        heapq.heappush(free_at, start + service)
        waits[k] = start - now
    return {"mean": waits.mean(), "late": (waits > 1).mean(), "worst": waits.max()}

# --- calls
def calls():
    rng = np.random.default_rng(0)
    yield event_queue, (rng.exponential(1.0, 50_000), rng.exponential(2.7, 50_000), 3)
