"""Counting words and pairs of words, which is all strings and dicts."""
from collections import Counter, defaultdict

def tokens(line):
    return [word.strip(".,").lower() for word in line.split() if word]

def word_counts(lines):
    counts, follows = Counter(), defaultdict(dict)
    for line in lines:
        words = tokens(line)
        counts.update(words)
        for first, second in zip(words, words[1:]):
            follows[first][second] = follows[first].get(second, 0) + 1
    top = sorted(counts, key=counts.get, reverse=True)[:5]
    return {word: max(follows[word], key=follows[word].get) for word in top}

# --- calls
import random

def calls():
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefg", k=3)) for _ in range(200)]
    yield word_counts, ([" ".join(rng.choices(words, k=12)) + "." for _ in range(5000)],)
