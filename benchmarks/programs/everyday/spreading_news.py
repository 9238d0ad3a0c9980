"""A threshold model of adoption on a graph that is a list of lists of neighbours."""
import random

def spreading_news(friends, trials):
    source, sizes = random.Random(17), []
    for _ in range(trials):
        heard = set(source.sample(range(len(friends)), 5))
        fresh = sorted(heard)
        while fresh:
            person = fresh.pop()
            for friend in friends[person]:
                if friend not in heard and source.random() < 0.25:
                    heard.add(friend)
                    fresh.append(friend)
        sizes.append(len(heard))
    return sizes

# --- calls
def calls():
    source = random.Random(17)
    yield spreading_news, ([source.sample(range(2000), 6) for _ in range(2000)], 150)
