"""Every use of every value that has another type on another path. `python -m tests.fuzz.unions 5000` tries so many."""

import os
import random
import sys

from tests.library.table import rows
from tests.oracle import check

VALUES = rows("""
    "a long string" * (i + 1)  |  "ab"[i % 2]  |  [i, 2]  |  tuple([i, 2])  |  (i, 2)  |  ("a long string" * i, 1)
    {i: 1}  |  {i}  |  Point(i)  |  Item(i)  |  i  |  i / 2  |  None  |  np.float64(i)  |  Way.UP
    Pair(i, "some long text" * i)  |  deque([i])  |  i > 1  |  [[i], [2]]  |  ["long string" * i]  |  np.arange(2) + i
    complex(i, 1)  |  range(i)  |  np.int64(i)  |  Counter([i])  |  (i, i / 2)  |  defaultdict(int)  |  [None, i]
    {"k": text}  |  [text, i]
""")
USES = rows("""
    w == v  |  v != w  |  w < v  |  w in [v, v]  |  v in [w]  |  [w, v].count(v)  |  [v, w].index(w)  |  (w, 1) < (v, 2)
    (1, w) == (1, v)  |  [w] == [v]  |  len({w, v})  |  {v: 1}.get(w, 0)  |  w in {v}  |  {w: 1}[w]  |  w or v
    w and v  |  not w  |  bool(w)  |  len(w)  |  w[0]  |  w[-1:]  |  w + v  |  w * 2  |  f"{w}"  |  str(w)  |  repr(w)
    max(w, v)  |  min([w, v])  |  sorted([w, v])  |  list(w)  |  tuple(w)  |  [k for k in w]  |  sum(w)  |  any([w, v])
    all(k for k in (w, v))  |  isinstance(w, (str, list))  |  type(w) is int  |  w.x  |  getattr(w, "x", 0)
    hasattr(w, "x")  |  copy.copy(w)  |  copy.deepcopy([w])  |  int(w)  |  float(w)  |  abs(w)  |  round(w)  |  2 in w
    "a" in w  |  Counter([w, v])  |  bisect.bisect([v], w)  |  heapq.nsmallest(1, [(1, w), (2, v)])
    w if isinstance(w, int) else -1  |  "%s" % (w,)  |  "-".join([w, v])  |  w.count(v)  |  w.startswith("a")
    list(zip(w, v))  |  range(w)[-1:]  |  [*w]  |  w in (None, 1, "a long string")  |  np.array([w, v]).tolist()
    w.upper()  |  dict([(w, v)])  |  list(enumerate(w))  |  w - v  |  w * v  |  w / 2  |  w % 2  |  w ** 2  |  w | v
    w & v  |  divmod(w, 2)  |  w.real  |  w.imag  |  math.sqrt(w)  |  np.sum(w)  |  np.abs(w)  |  np.sqrt(w)
    np.mean([w, v])  |  min(w)  |  max(w, default=0)  |  sorted(w)  |  list(reversed(w))  |  set(w)  |  w >= v
    w.copy()  |  w.pop()  |  w.index(2)  |  w.append(1)  |  w.insert(i, v)  |  w.get(1)  |  w.update(v)  |  w.extend(v)
    w.add(v)  |  sum([w, v])  |  pow(w, 2)  |  w @ v  |  grid[w]  |  grid[w] + 1  |  grid + w  |  w == grid
    np.where(w, 1, 0)  |  np.zeros(w).shape  |  statistics.median(w)  |  w.find(v, 1)  |  w.split("o")  |  chr(w)
    ord(w)  |  math.floor(w)  |  math.isclose(w, v)  |  w // v  |  w << 1  |  w[::-1]  |  w[1:] == v[1:]  |  w.value
    max([w, v], key=len)  |  list(map(abs, w))  |  (lambda a, b: a)(*w)  |  next(iter(w))  |  w.items() == v.items()
    list(w.values())
""")
PROGRAM = """
    import bisect, copy, dataclasses, enum, heapq, statistics
    from collections import Counter, defaultdict, deque, namedtuple
    @dataclasses.dataclass(frozen=True, order=True)
    class Point:
        x: int
    class Item:
        def __init__(self, x): self.x = x
        def __repr__(self): return f"Item({{self.x}})"
    class Way(enum.Enum):
        UP, DOWN = 1, 2
    Pair = namedtuple("Pair", "x y")
    def f(n):
        out, grid = [], np.arange(64).reshape(8, 8)
        for i in range(n):
            text = "some long text" * i
            v = {value}
            w = {other} if i % 3 == 2 else v
            out.append(({use}){condition})
        return repr(out)
"""


def try_one(seed):
    pick = random.Random(seed).choice
    parts = {"value": pick(VALUES), "other": pick([*VALUES, *["None"] * 6]), "use": pick(USES)}
    check(PROGRAM.format(**parts, condition=pick(["", " if w is not None else 0"])), (6,), placement=None)


if __name__ == "__main__":
    os.environ["NBCOMPILER_EAGER"] = "1"
    for seed in range(int(sys.argv[1])):
        try_one(seed)
