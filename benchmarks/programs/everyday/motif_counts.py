"""The commonest k-mers of a genome, with a Counter."""
import random
from collections import Counter

def motif_counts(genome, k):
    counts = Counter()
    for start in range(len(genome) - k + 1):
        counts[genome[start : start + k]] += 1
    return counts.most_common(5)

# --- calls
def calls():
    yield motif_counts, ("".join(random.Random(8).choices("ACGT", k=500_000)), 6)
