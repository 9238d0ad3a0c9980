import copy
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

import nbcompiler
from tests.oracle import check, compiled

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
    "unbound when called": ("def f(x):\n    g = lambda: k\n    if x:\n        k = 1\n    return g()", (1,), (0,)),
    "a global counter": (
        "count = 0\ndef bump():\n    global count\n    count += 1\ndef f(n):\n    for _ in range(n): bump()\n    return count",
        (3,),
    ),
}


@pytest.mark.parametrize("name", [*RECURSIVE, *CLOSURES])
def test_native(name):
    source, *calls = (RECURSIVE | CLOSURES)[name]
    check(source, *calls, stages=name in ("two calls", "mutual", "nonlocal"))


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
