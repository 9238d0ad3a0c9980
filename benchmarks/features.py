"""Each feature of everyday Python by itself, on few items and on many, as the lead on plain Python.

A feature is timed as a compiled function that a plain cell calls, and as the statements of a `%%script` cell.
"""

import argparse
import contextlib
import io
import textwrap
import time

from IPython.core.interactiveshell import InteractiveShell

DATA = """
import bisect, functools, heapq, itertools, math, random
from collections import Counter, defaultdict, deque
import numpy as np

class Agent:
    def __init__(self, wealth):
        self.wealth, self.left, self.right = wealth, None, None
    def depth(self):
        return 1 + max(self.left.depth() if self.left else 0, self.right.depth() if self.right else 0)

def odd(items):
    for item in items:
        if item % 2:
            yield item

source, rng = random.Random(0), np.random.default_rng(0)
ints = [source.randrange(n) for _ in range(n)]
floats = [source.random() for _ in range(n)]
pairs, table, keys, ordered = list(zip(floats, ints)), dict(enumerate(floats)), set(ints), sorted(floats)
words = [f"w{number % 5000}" for number in ints]
text, rows = " ".join(words[: n // 5 + 1]), [ints[k : k + 10] for k in range(0, n, 10)]
agents, chances = [Agent(number) for number in floats[: n // 10 + 1]], np.full(8, 1 / 8)
for place, agent in enumerate(agents[1:], 1):
    setattr(agents[(place - 1) // 2], "left" if place % 2 else "right", agent)
"""
FEATURES = {
    "read a list": "out = 0.0\nfor x in floats: out += x * x",
    "write a list": "for k in range(len(floats)): floats[k] = 1 - floats[k]",
    "comprehension": "out = [2 * x + 1 for x in floats if x > 0.5]",
    "list of tuples": "out = 0.0\nfor x, k in pairs: out += x * k",
    "list of lists": "out = 0\nfor row in rows:\n    for k in row: out += k * k % 7",
    "barely touched": "out = 0.0\nfor k in range(5): out += floats[k] + table[k]",
    "sort by key": "out = sorted(pairs, key=lambda pair: (pair[1] % 10, -pair[0]))[0]",
    "look up": "out = 0.0\nfor k in ints: out += table[k]",
    "count": "out = Counter()\nfor word in words: out[word] += 1",
    "group": "out = defaultdict(list)\nfor x, k in pairs: out[k % 100].append(x)",
    "tuples as keys": (
        "out = {}\nfor k in ints:\n    key = tuple(k % m for m in range(2, 3 + k % 3))\n"
        "    out[key] = out.get(key, 0) + 1"
    ),
    "search a set": "out = sum(1 for k in range(n) if 3 * k % n in keys)",
    "set operators": "out = 0\nfor k in range(n // 10): out += len({k % 7, k % 5, 3} & {k % 4, k % 3} | {k % 2})",
    "deque": "out, window = 0.0, deque(maxlen=5)\nfor x in floats:\n    window.append(x)\n    out += max(window)",
    "heap": "out = []\nfor x in floats:\n    heapq.heappush(out, x)\n    if len(out) > 100: heapq.heappop(out)",
    "bisect": "out = sum(bisect.bisect(ordered, x) for x in floats)",
    "characters": "out = 0\nfor letter in text: out += ord(letter) % 3 + (letter in '135')",
    "string methods": "out = sum(int(word.upper().lstrip('W')) for word in text.split())",
    "formatting": "out = 0\nfor k in range(n // 5): out += len(f'{k}: {k / 3:.2f}')",
    "instances": "for _ in range(10):\n    for agent in agents: agent.wealth = 0.5 * agent.wealth + 0.25",
    "tree": "out = sum(agents[0].depth() for _ in range(5))",
    "generator": "out = sum(k * k % 11 for k in odd(ints))",
    "itertools": "out = sum(a * b for a, b in itertools.combinations(floats[: math.isqrt(2 * n)], 2))",
    "cache": (
        "@functools.cache\ndef ways(k):\n    return 1 if k < 2 else (ways(k - 1) + ways(k // 2)) % 1009\n"
        "out = sum(ways(k) for k in range(n // 5))"
    ),
    "random": "out = 0.0\nfor _ in range(n): out += source.gauss(0, 1) * source.randint(1, 6)",
    "weighted choice": "out = 0\nfor _ in range(n // 100): out += rng.choice(8, p=chances)",
    "fsum": "out = sum(math.fsum(row) for row in rows)",
}
SIZES = 10, 1_000_000


def best(job):
    spent = []
    while len(spent) < 3 or (len(spent) < 200 and sum(spent[1:]) < 0.1):
        start = time.perf_counter()
        job()
        spent.append(time.perf_counter() - start)
    return min(spent[1:])


def leads(shell, statements):
    """Of a call, and of a cell."""
    result = "out" if "out" in statements else "None"
    definition = f"def f():\n{textwrap.indent(statements, '    ')}\n    return {result}"
    times = []
    for magic in ("", "%%script\n"):
        shell.run_cell(magic + definition).raise_error()
        times += best(shell.user_ns["f"]), best(lambda magic=magic: shell.run_cell(magic + statements).raise_error())
    return times[0] / times[2], times[1] / times[3]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=FEATURES, help="some of the features")
    names, shell, found = parser.parse_args().names, InteractiveShell.instance(), {}
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        shell.run_line_magic("load_ext", "nbcompiler")
        for size in SIZES:
            shell.run_cell(f"n = {size}\n{DATA}").raise_error()
            found |= {(name, size): leads(shell, FEATURES[name]) for name in names}
    print(f"{'':18}", *(f"{way + f' on {size:,}':>20}" for size in SIZES for way in ("call", "cell")))
    for name in names:
        print(f"{name:18}", *(f"{lead:20.2f}" for size in SIZES for lead in found[name, size]))


if __name__ == "__main__":
    main()
