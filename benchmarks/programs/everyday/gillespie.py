"""Chemical reactions by Gillespie's method, with species and reactions in dicts."""
import random

REACTIONS = [({"prey": 1}, {"prey": 2}, 1.0), ({"prey": 1, "fox": 1}, {"fox": 2}, 0.002), ({"fox": 1}, {}, 0.8)]

def gillespie(counts, events):
    random.seed(14)
    now = 0.0
    for _ in range(events):
        rates = []
        for used, _, rate in REACTIONS:
            for name in used:
                rate *= counts[name]
            rates.append(rate)
        now += random.expovariate(sum(rates))
        used, made, _ = random.choices(REACTIONS, weights=rates)[0]
        for name, count in used.items():
            counts[name] -= count
        for name, count in made.items():
            counts[name] += count
    return now

# --- calls
def calls():
    yield gillespie, ({"prey": 400, "fox": 500}, 50_000)
