"""Programs at the edges of what native code covers, where a compiler is tempted to differ from Python."""

import math
import textwrap

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from nbcompiler.library.numpy.indexing import COPIES_INDICES
from tests.oracle import check

LEAST, MOST = -(2**63), 2**63 - 1
VECTOR, SQUARE = np.arange(1.0, 7.0), np.arange(9.0).reshape(3, 3)


def two_dtypes_of_one_memory():
    x = VECTOR.copy()
    return x, x.view(np.int64)


CASES = {
    "ranges at the ends of 64 bits": (
        "a, b, c",
        """
        n = 0
        for i in range(a, b, c):
            n, last = n + 1, i
            if n > 5:
                break
        return n, last
        """,
        [(MOST - 2, MOST, 5), (LEAST, MOST, 2**62), (LEAST, MOST, 1), (MOST, LEAST, LEAST), (0, 5, 0), (5, 0, 1)],
    ),
    "slices at the ends of 64 bits": (
        "x, a, b, c",
        "return x[a:b:c]",
        [(VECTOR, *bounds) for bounds in [(LEAST, MOST, MOST), (MOST, LEAST, LEAST), (1, 5, 0), (5, -100, -2)]],
    ),
    "powers of integers": ("a, b", "return a ** b", [(0, 0), (0, -1), (2, 62), (2, 63), (-2, 63), (-1, MOST)]),
    "division of floats": (
        "a, b",
        "return a // b, a % b, a / b",
        [(1e308, 1e-308), (-0.0, 5.0), (5.0, math.inf), (-5.0, math.inf), (math.inf, 2.0), (1.0, -0.0)],
    ),
    "a float stored in an integer": ("x, v", "x[0] = v", [(np.ones(2, "i1"), v) for v in (2.7, 300.7, math.nan)]),
    "an integer that outgrows 64 bits among writes": (
        "x, k",
        """
        for i in range(len(x)):
            for j in range(9, 0, -2):
                x[i] += j
                k *= 7
                x[i] += k % 5
        return k, i, j
        """,
        [(VECTOR, 0), (VECTOR, 1), (VECTOR, 2**62)],
    ),
    "a loop that only raises can end": (
        "n",
        """
        while True:
            n += 1
            if n > 5:
                raise KeyError(n)
        """,
        [(0,)],
    ),
    "two dtypes of one memory": ("x, y", "a = x[0]\ny[0] = 77\nreturn a, x[0]", [two_dtypes_of_one_memory]),
    "a matrix updated from its own parts": (
        "m",
        "m += m.T\nm[0] = m[:, 1]\nm -= m[0]\nm /= m[:, :1] + 0.5\nm[...] = m.sum(axis=0)",
        [(SQUARE,)],
    ),
    "an index array that is also the target": ("p", "p[p] = p[::-1]", [(np.array([1, 2, 3, 0]),)]),
    "a mask that overlaps the target": ("b", "b[b[::-1]] = False", [(np.array([True, True, False, True]),)]),
    "three buffers in rotation": (
        "x, n",
        """
        a, b, c = x * 1, x * 2, x * 3
        for i in range(n):
            a, b, c = b, c, a + b[::-1] + c
        return a, b, c
        """,
        [(VECTOR, n) for n in (0, 1, 7)],
    ),
    "a view kept from an earlier iteration": (
        "x, n",
        """
        kept = x
        for i in range(n):
            x = x * 2
            if i == 1:
                kept = x[1:]
        return x, kept
        """,
        [(VECTOR, n) for n in (0, 2, 5)],
    ),
    "equal views are two objects": ("x", "a, b = x[1:], x[1:]\nreturn a is b, x[:] is x", [(VECTOR,)]),
}


RARE = {
    *("ranges at the ends of 64 bits", "slices at the ends of 64 bits", "powers of integers"),
    *("an integer that outgrows 64 bits among writes", "a matrix updated from its own parts"),
    "a mask that overlaps the target",
}
"""Native code leaves part of these to Python."""


@pytest.mark.parametrize("name", CASES)
def test_does_what_python_does_natively(name):
    parameters, body, calls = CASES[name]
    source = f"def f({parameters}):\n{textwrap.indent(textwrap.dedent(body), '    ')}"
    is_left = name == "an index array that is also the target" and not COPIES_INDICES
    check(source, *calls, placement=None if is_left else "native", leaves=name in RARE)


def test_the_last_array_of_a_loop_owns_its_memory():
    function = check("def f(n):\n    for i in range(n):\n        z = np.zeros(n - i)\n    return z", (6,))
    assert function(6).flags.owndata


def test_an_array_that_overlaps_itself_is_left_to_numpy():
    source = "def f(x):\n    x[0, 1], x[1, 0] = 3, 4\n    x += 1\n    return x[0, 1]"
    check(source, lambda: (as_strided(VECTOR.copy(), (3, 3), (8, 8)),), placement="library")


def test_a_class_attribute_that_changes_during_a_call_is_read_again():
    source = """
        class Scaled:
            factor = 2
            def __init__(self, value):
                self.value = value
        def f(n):
            total = 0
            for i in range(n):
                total += Scaled(i).factor
            Scaled.factor += 1
            for i in range(n):
                total += Scaled(i).factor
            return total
    """
    check(source, (3,), (3,))


def test_attributes_keep_their_order_when_instances_of_unlike_fields_are_swapped():
    source = """
        class Pair:
            def __init__(self, first, second):
                self.first, self.second = first, second
        def f(x, s, k):
            def read():
                return s
            pair, other = Pair(s, 1), Pair(x, k)
            for i in range(k):
                if i:
                    pair, other = other, pair
                else:
                    s = 0.0
            return other
    """
    check(source, (VECTOR, np.float64(2), 3))


def test_an_unbound_variable_that_an_inner_function_shares_is_still_a_local():
    source = """
        def f(n):
            def inner():
                nonlocal t
            for i in range(n):
                t = i
            return (lambda t=t: t)()
    """
    check(source, (2,), (0,), placement="python")
