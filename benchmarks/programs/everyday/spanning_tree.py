"""Kruskal's algorithm, with a union-find object."""
import random

class Groups:
    def __init__(self, count):
        self.parent, self.size = list(range(count)), [1] * count

    def find(self, item):
        while self.parent[item] != item:
            self.parent[item] = self.parent[self.parent[item]]
            item = self.parent[item]
        return item

    def join(self, first, second):
        first, second = self.find(first), self.find(second)
        if first == second:
            return False
        if self.size[first] < self.size[second]:
            first, second = second, first
        self.parent[second] = first
        self.size[first] += self.size[second]
        return True

def spanning_tree(count, edges):
    groups, total = Groups(count), 0.0
    for length, first, second in sorted(edges):
        if groups.join(first, second):
            total += length
    return total

# --- calls
def calls():
    source = random.Random(10)
    yield spanning_tree, (20_000, [(source.random(), source.randrange(20_000), source.randrange(20_000)) for _ in range(100_000)])
