"""Schelling's model on a list of lists, with a generator of neighbours."""
import random

def neighbours(row, column, size):
    for down in (-1, 0, 1):
        for across in (-1, 0, 1):
            if down or across:
                yield (row + down) % size, (column + across) % size

def segregation(town, rounds):
    random.seed(7)
    size = len(town)
    empty = [(row, column) for row in range(size) for column in range(size) if town[row][column] == 0]
    for _ in range(rounds):
        for row in range(size):
            for column in range(size):
                own = town[row][column]
                if own and sum(town[r][c] == own for r, c in neighbours(row, column, size)) < 3:
                    place = random.randrange(len(empty))
                    r, c = empty[place]
                    town[r][c], town[row][column], empty[place] = own, 0, (row, column)
    return town

# --- calls
def calls():
    source = random.Random(7)
    yield segregation, ([[source.choice([0, 1, 1, 2, 2]) for _ in range(50)] for _ in range(50)], 30)
