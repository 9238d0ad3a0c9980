"""A genetic algorithm whose population is a list of lists, sorted by fitness."""
import random

def fitness(genes, items, room):
    weight = sum(item[0] for gene, item in zip(genes, items) if gene)
    return sum(item[1] for gene, item in zip(genes, items) if gene) if weight <= room else -weight

def genetic_knapsack(items, room, generations):
    random.seed(9)
    population = [[random.randint(0, 1) for _ in items] for _ in range(60)]
    for _ in range(generations):
        population.sort(key=lambda genes: fitness(genes, items, room), reverse=True)
        population = population[:20]
        while len(population) < 60:
            mother, father = random.sample(population[:20], 2)
            cut = random.randrange(len(items))
            child = mother[:cut] + father[cut:]
            child[random.randrange(len(child))] ^= 1
            population.append(child)
    return population[0]

# --- calls
def calls():
    source = random.Random(9)
    yield genetic_knapsack, ([(source.randint(1, 30), source.randint(1, 50)) for _ in range(80)], 400, 200)
