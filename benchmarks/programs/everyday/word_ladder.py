"""The shortest chain between two words, changing one letter at a time."""
import random
from collections import deque

def word_ladder(words, start):
    parents, queue = {start: start}, deque([start])
    while queue:
        word = queue.popleft()
        for place in range(len(word)):
            for letter in "abcdefgh":
                other = word[:place] + letter + word[place + 1 :]
                if other in words and other not in parents:
                    parents[other] = word
                    queue.append(other)
    chain = [word]
    while chain[-1] != start:
        chain.append(parents[chain[-1]])
    return chain[::-1]

# --- calls
def calls():
    source = random.Random(12)
    yield word_ladder, ({"".join(source.choices("abcdefgh", k=5)) for _ in range(14_000)}, "abcde")
