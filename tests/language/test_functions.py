import copy
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

import nbcompiler
from tests.oracle import check, compiled, plain

RECURSIVE = {
    "two calls": ("def f(n): return n if n < 2 else f(n - 1) + f(n - 2)", (0,), (12,)),
    "past 64 bits": ("def f(n): return 1 if n == 0 else n * f(n - 1)", (5,), (30,)),
    "runaway": ("def f(n): return f(n + 1) + 1", (0,)),
    "mutual": (
        """
        def odd(n): return False if n == 0 else f(n - 1)
        def f(n): return True if n == 0 else odd(n - 1)
        """,
        (7,),
        (10,),
    ),
    "writes, and fails half way": (
        """
        def sort(a, low, high):
            if low >= high:
                return
            pivot, place = a[high], low
            for i in range(low, high):
                if a[i] < pivot:
                    a[i], a[place] = a[place], a[i]
                    place += 1
            a[place], a[high] = a[high], a[place]
            sort(a, low, place - 1)
            sort(a, place + 1, high)
        def f(a, extra):
            sort(a, 0, len(a) - 1 + extra)
        """,
        (np.array([3.0, 9, 1, 7, 5, 2]), 0),
        (np.array([3.0, 9, 1]), 1),
    ),
    "in a loop": (
        """
        def f(columns, row):
            n, found = len(columns), 0
            if row == n:
                return 1
            for column in range(n):
                if all(columns[r] != column and abs(columns[r] - column) != row - r for r in range(row)):
                    columns[row] = column
                    found += f(columns, row + 1)
            return found
        """,
        (np.zeros(4, dtype=np.int64), 0),
    ),
    "over a tuple": (
        """
        def f(grid, i, j):
            if not (0 <= i < 3 and 0 <= j < 3) or grid[i, j]:
                return 0
            grid[i, j], size = True, 1
            for di, dj in ((0, 1), (1, 0), (0, -1), (-1, 0)):
                size += f(grid, i + di, j + dj)
            return size
        """,
        (np.eye(3, dtype=bool), 0, 1),
    ),
    "on a tuple's item itself": (
        """
        def f(n):
            total = n
            if n > 5:
                for part in (n - 4, 3):
                    total += f(part)
            return total
        """,
        (20,),
    ),
    "over a slice of an array": (
        """
        def f(starts, edges, seen, v):
            seen[v], size = True, 1
            for w in edges[starts[v] : starts[v + 1]]:
                if w == 3:
                    break
                if not seen[w]:
                    size += f(starts, edges, seen, int(w))
            return size
        """,
        (np.array([0, 2, 5, 5, 5]), np.array([1, 2, 0, 3, 2]), np.zeros(4, bool), 0),
        (np.array([0, 2, 3, 3]), np.array([1, 9, 2]), np.zeros(3, bool), 0),
    ),
    "over a list that grows meanwhile": (
        """
        def visit(todo, depth):
            total = 0
            for item in todo:
                if len(todo) < 4:
                    todo.append(item + depth)
                total += item + (visit(todo, depth - 1) if depth else 0)
            return total
        def f(n): return visit([n], 2)
        """,
        (5,),
    ),
    "an inner function, with a memo and a counter": (
        """
        def f(n, a):
            memo, calls = {}, 0
            def weigh(k): return a[k % len(a)]
            def best(k, scale=1):
                nonlocal calls
                calls += 1
                if k not in memo:
                    memo[k] = 0.0 if k < 2 else max(best(k - 1), weigh(k) + abs(best(k - 2)))
                return memo[k] * scale
            return best(n, scale=2), calls
        """,
        (9, np.array([3.0, -1, 4])),
        (3, np.zeros(0)),
    ),
    "an inner function, in a generator": (
        "def f(n):\n    def ways(k): return 1 + sum(ways(j) for j in range(k))\n    return ways(n)",
        (5,),
    ),
    "a runaway inner function": ("def f(n):\n    def down(k): return down(k + n) + 1\n    return down(0)", (1,)),
    "methods": (
        """
        class Sets:
            def __init__(self, parent): self.parent, self.steps = parent, 0
            def find(self, i):
                self.steps += 1
                if self.parent[i] != i:
                    self.parent[i] = self.find(int(self.parent[i]))
                return int(self.parent[i])
            def even(self, n): return True if n == 0 else self.odd(n - 1)
            def odd(self, n): return False if n == 0 else self.even(n - 1)
        class Lenient(Sets):
            def odd(self, n): return True
        def f(parent, i):
            sets = Sets(parent)
            return sets.find(i), sets.steps, sets.even(i), Lenient(parent).even(i)
        """,
        (np.array([0, 0, 1, 2]), 3),
        (np.array([0, 7, 1]), 2),
    ),
    "on arrays, with a function": (
        """
        def fold(op, a):
            return a[0] if len(a) == 1 else op(fold(op, a[: len(a) // 2] * 1.0), fold(op, a[len(a) // 2 :] * 1.0))
        def f(a): return fold(lambda x, y: 2 * x + y, a)
        """,
        (np.arange(5.0),),
    ),
}

CLOSURES = {
    "sees later changes": (
        """
        def f(x):
            k = 1.0
            def scaled(y, by=2): return k * y * by
            before = scaled(x)
            k = 10.0
            return before, scaled(x, by=3)
        """,
        (0.5,),
    ),
    "nonlocal": (
        """
        def f(a):
            count = 0
            def note(x):
                nonlocal count
                count += x > 0
            for x in a:
                note(x)
            return count
        """,
        (np.array([1.0, -1, 2]),),
        (np.zeros(0),),
    ),
    "one calls another": (
        "def f(x):\n    def g(y): return x * y\n    def h(y): return g(y) + g(1)\n    return h(2)",
        (0.5,),
    ),
    "unbound when called": ("def f(x):\n    g = lambda: k\n    if x:\n        k = 1\n    return g()", (1,), (0,)),
    "a global counter": (
        "count = 0\ndef bump():\n    global count\n    count += 1\ndef f(n):\n    for _ in range(n): bump()\n    return count",
        (3,),
    ),
}


@pytest.mark.parametrize("name", [*RECURSIVE, *CLOSURES])
def test_native(name):
    source, *calls = (RECURSIVE | CLOSURES)[name]
    check(source, *calls, stages=name in ("two calls", "mutual", "nonlocal"), leaves=name == "past 64 bits")


def test_recursion_in_a_loop_over_any_other_iterable_takes_each_item_once_and_in_turn():
    source = """
    def items(n):
        for k in range(n):
            print("giving", k)
            yield k
    def f(make, a, n):
        total = (a * n).sum()
        for k in make(n):
            total += f(make, a, k)
            if k == 1:
                break
        return total
    """
    items = plain(source)["items"]
    calls = ((make, np.ones(2), 3) for make in (items, lambda n: dict.fromkeys(range(n)), lambda n: np.array(n)))
    check(source, *calls, placement=None, stages=True)


def test_a_recursive_method_that_python_calls_is_native():
    f = compiled(
        """
        class Walks:
            def __init__(self): self.ends = 0
            def count(self, left):
                self.ends += left == 0
                for step in range(1, min(left, 2) + 1):
                    self.count(left - step)
        def f(): pass
        """,
        strict=True,
    )
    (walks := f.py_func.__globals__["Walks"]()).count(10)
    assert walks.ends == 89


@pytest.mark.parametrize(
    "body",
    [
        "def g(k): return k and g(k - 1) + n\n    first = g\n    def g(k): return 100\n    return first(3)",
        "def g(k): return g if k == 0 else g(k - 1)\n    return g(n) is g",
        "def g(k): return sum(map(g, range(k)), 1)\n    return g(n)",
        "def g(k, step=n): return k > 0 and g(k - step) + 1\n    return g(7)",
        "a, b = A(), A(); b.down = abs; a.other = b; return a.down(n), a.across(n)",
    ],
)
def test_a_name_that_only_looks_recursive_means_what_python_finds(body):
    methods = """
class A:
    def down(self, k): return k and self.down(k - 1) + 2
    def across(self, k): return A.across(self.other, -k) if k > 0 else self.down(k)
"""
    check(f"{methods}def f(n):\n    {body}", (3,), placement=None)


def test_a_closure_that_escapes_is_a_real_function():
    f = compiled("def f(k):\n    total = 0\n    for i in range(k): total += i\n    return lambda x: x + total")
    assert f(4)(1) == 7


def test_closures_are_lifted_by_a_pass_of_their_own():
    stages = compiled("def f(k): return (lambda x: x * k)(2)").stages(3)
    calls = {stage.name: len(stage.graph.find("py::call")) for stage in stages}
    assert (calls["inline calls"], calls["lift closures"]) == (1, 0)


@nbcompiler.script
def doubled(x):
    return x * 2


def test_a_function_that_has_run_can_be_pickled_and_copied():
    assert doubled(2) == 4
    assert pickle.loads(pickle.dumps(doubled))(3) == 6
    assert copy.deepcopy(doubled)(4) == 8


def test_a_function_from_a_cell_compiles_in_another_process():
    f = compiled("K = 3\ndef helper(x): return x * K\ndef f(x): return helper(x).sum()", strict=True)
    assert f(np.ones(2)) == 6
    program = "import pickle, sys, numpy; print(pickle.load(sys.stdin.buffer)(numpy.ones(4)))"
    done = subprocess.run([sys.executable, "-c", program], input=cloudpickle.dumps(f), capture_output=True)
    assert done.stdout.strip() == b"12.0", done.stderr.decode()
