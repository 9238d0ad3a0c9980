"""Smith-Waterman on two strings, with a list of lists and a dict of scores, and the way back."""
import random

SCORES = {(a, b): 2 if a == b else -1 for a in "ACGT" for b in "ACGT"}

def local_alignment(first, second):
    table = [[0] * (len(second) + 1) for _ in range(len(first) + 1)]
    best, end = 0, (0, 0)
    for i, a in enumerate(first, 1):
        for j, b in enumerate(second, 1):
            table[i][j] = max(0, table[i - 1][j - 1] + SCORES[a, b], table[i - 1][j] - 2, table[i][j - 1] - 2)
            if table[i][j] > best:
                best, end = table[i][j], (i, j)
    (i, j), letters = end, []
    while table[i][j] > 0:
        if table[i][j] == table[i - 1][j] - 2:
            i -= 1
        elif table[i][j] == table[i][j - 1] - 2:
            j -= 1
        else:
            i, j = i - 1, j - 1
            letters.append(first[i])
    return best, "".join(reversed(letters))

# --- calls
def calls():
    source = random.Random(3)
    yield local_alignment, tuple("".join(source.choices("ACGT", k=500)) for _ in range(2))
