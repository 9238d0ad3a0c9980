"""The way into a region and out of it carries every kind of value, and leaks nothing."""

import sys
import tracemalloc

import numpy as np
import pytest

from nbcompiler.dispatch.runner import RegionRunner
from nbcompiler.ir.types import Union
from tests.graphs import dispatcher_of
from tests.oracle import check, compiled

X, M = np.arange(5.0), np.arange(6.0).reshape(2, 3)
clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache

CASES = {
    "one array": ("def f(a, b): return a * b + a", (X, X + 1)),
    "shapes": ("def f(m): return m + 1, np.zeros((2, 0, 3)), np.array(m[0, 0]), np.zeros(4, bool)", (M,)),
    "scalars": (
        "def f(a, b, c, d, e, g, h): return a * 2, -b, not c, d + d, e - e - e, g * g, ~h",
        (1.5, -(2**62), True, np.uint64(2**63 + 1), np.int8(-100), np.float32(0.1), np.True_),
    ),
    "the same array twice": ("def f(x): y = x + 1; x += 1; return y, y, x", (X,)),
    "views": ("def f(x, m): y = m + 1; return y, y[1], x[::2]", (X, M)),
    "views of all kinds": (
        "def f(x, m, k): r = x[k:]; return r, r if k else r[:], x[::-1], m[1, 1:2], m[1:].T, x[9:]",
        (X, M, 1),
        (X, M, 0),
    ),
    "distinct views": ("def f(x, m): return x[:0:-2], m.T + 1, m[1:, 1:].T, m[..., 0, 1], (x * 1j)[1:]", (X, M)),
    "a failed guard": ("def f(x, i): y = x * 2; x += 1; return y[i]", (X, 1), (X, 9), (X, -1)),
    "a buffer that has grown": (
        "def f(x, n):\n    for k in range(n):\n        x = np.ones(k + 2) * x.sum()\n    return x",
        (X, 0),
        (X, 1),
        (X, 7),
    ),
    "zeros in a loop": (
        "def f(x):\n    for k in range(3):\n        y = np.zeros(5); y[k] = x.sum(); x = y\n    return x",
        (X,),
    ),
    "an array or none": ("def f(x, k): return x + 1 if k else None", (X, 1), (X, 0)),
    "tuples": ("def f(p, x): return p[1][0] * x + p[0], (p[2], p)", ((1.5, (X, np.int8(3)), None), X)),
    "complex values": (
        "def f(z, c, d): z *= c; return z, z + d, c * c, d",
        (X * 1j, 2 - 1j, np.complex64(0.1 + 3j)),
        (X[:2] * 1j, complex(np.inf, 1), np.complex64(0)),
    ),
    "no memory": ("def f(n): return np.ones(n)", (3,), (2**50,), (4,)),
}


@pytest.mark.parametrize("name", CASES)
def test_it_does_what_python_does(name):
    source, *calls = CASES[name]
    check(source, *calls, *calls, leaves=name == "complex values")


def test_a_variable_keeps_each_of_its_types_between_library_calls():
    source = """
        def f(x, n):
            t = 0
            for k in range(n):
                y = np.partition(x, 1)
                total = (y * (1 if t is None else t)).sum()
                t = total if k % 4 == 0 else None if k % 4 == 1 else k > 2 if k % 4 == 2 else 2**62 + k
            return t
    """

    def takes_union(runner):
        return any(isinstance(type_, Union) for type_ in runner.inputs)

    function = check(source, *((X, n) for n in range(9)), placement="library")
    assert any(runner.entries for runner in dispatcher_of(function).variants[0].regions.values() if takes_union(runner))


def test_a_view_has_numpys_base_strides_and_flags(monkeypatch):
    function = compiled("def f(m): return m[1:, ::-2], np.broadcast_to(m[0], (2, 3))")
    function(whole := np.arange(12.0).reshape(4, 3).copy()[1:])
    monkeypatch.setattr(RegionRunner, "take_over", None)
    for ours, theirs in zip(function(whole), function.py_func(whole), strict=True):
        assert ours.base is whole.base and (ours.strides, ours.flags) == (theirs.strides, theirs.flags)


def test_results_own_their_memory():
    function = compiled("def f(m): return m * 2")
    for _ in range(2):
        assert (result := function(M)).flags.owndata and result.shape == M.shape


@pytest.mark.parametrize(
    "name", ["shapes", "the same array twice", "views", "distinct views", "a buffer that has grown"]
)
def test_it_leaks_nothing(name):
    source, *calls = CASES[name]
    function, arguments = compiled(source), [np.copy(x) if isinstance(x, np.ndarray) else x for x in calls[-1]]

    def after(count):
        for _ in range(count):
            function(*arguments)
        clear_caches()  # CPython keeps, for a while, the names that NumPy looks up
        return tracemalloc.get_traced_memory()[0], sys.getrefcount(arguments[0]), sys.getrefcount(X.dtype)

    after(3)
    tracemalloc.start()
    try:
        (early, *counts), (late, *later_counts) = after(200), after(2000)
    finally:
        tracemalloc.stop()
    assert late - early < 2000 and counts == later_counts


def test_a_temporary_is_freed_before_the_next_is_made():
    function = compiled("def f(x):\n" + "    x = np.cumsum(x)\n" * 6 + "    return x")
    x = np.zeros(100_000)
    function(x)
    tracemalloc.start()
    try:
        function(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2.5 * x.nbytes


@pytest.mark.parametrize("text", ["(m + 1).reshape(6)", "m.flatten()", "m.T + 1", "m * 1j", "m.T.ravel()"])
def test_a_result_owns_its_data_just_if_numpys_does(text):
    function = compiled(f"def f(m): return {text}")
    assert function(M).flags.owndata == function.py_func(M).flags.owndata


def test_a_function_that_looks_beneath_a_view_finds_numpys_base():
    check("def f(m):\n    column = (m * 2)[:, 0]\n    return column.base.shape", (M,), placement="python")
