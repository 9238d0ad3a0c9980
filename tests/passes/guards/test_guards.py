"""Which checks are proved, hoisted or versioned away."""

import numpy as np
import pytest

from tests.graphs import at_end_of
from tests.oracle import check

A, VECTOR = np.arange(1.0, 41.0), np.linspace(1, 2, 7)


@pytest.mark.parametrize(
    ("span", "index", "is_checked"),
    [
        ("len(x)", "i", False),
        ("1, len(x)", "i - 1", False),
        ("len(x) - 1", "i + 1", False),
        ("len(x)", "len(x) - 1 - i", False),
        ("len(x)", "i + 1", True),
        ("len(x) + 1", "i", True),
        ("len(x)", "2 * i", True),
        ("n", "i", True),
    ],
)
def test_an_index_is_checked_unless_it_is_proved_in_range(span, index, is_checked):
    source = f"def f(x, n):\n    for i in range({span}):\n        x[{index}] += 1.0"
    check(source, (VECTOR, 3), (VECTOR, 8))
    assert bool(at_end_of("loops", source, VECTOR, 3).find("prim::Guard")) == is_checked


# Each row: a body of `f(a, k)` whose innermost loop needs no check on any iteration.
UNCHECKED = {
    "a stride known at run time": "for i in range(1, 30, k): a[i] += a[i - 1]",
    "NumPy's integers": "for i in range(39, 5, -1): a[i] += a[i - np.int64(k)]",
    "a product with the counter": "for i in range(9): a[i * k] += i",
    "a whole nest": "for i in range(3):\n        for j in range(k): a[j] += a[j + k]",
}


@pytest.mark.parametrize("name", UNCHECKED)
def test_checks_leave_the_loop(name):
    steps = (-50, -5, -1, 0, 1, 4, 7, 21, 46, 2**62, -(2**63))
    f = check(f"def f(a, k):\n    {UNCHECKED[name]}", *((A, k) for k in steps), stages=True, leaves="stride" in name)
    assert not any(guard.parent for guard in f.stages(A, 1)[-1].graph.find("prim::Guard"))


# Each row: an iteration of a loop over `i`, and whether bounds can be found for its ints before it starts.
GROWTH = {
    "a sum of products": ("t += int(a[i - start]) * i", True),
    "a sum under a test": ("if a[i - start] > 99: t -= 3 * i * i", True),
    "a sum of sums": ("u += i; t += u", True),
    "a remainder": ("u = (u * 1103515245 + t) % 2**31", True),
    "bits": ("t += (i ^ u) + (i >> 3) - (i & 7) + i // 5", True),
    "doubling": ("t += t", False),
    "a product": ("t *= i", False),
    "two that feed each other": ("t, u = u, t + u", False),
}


@pytest.mark.parametrize("name", GROWTH)
def test_a_loop_needs_no_overflow_checks_while_its_ints_are_small(name):
    step, is_bounded = GROWTH[name]
    source = f"def f(a, start, t, u):\n    for i in range(start, start + len(a)):\n        {step}\n    return t, u"
    a, starts = np.arange(255, 185, -1, dtype=np.uint8), (0, -35, 2**27, -(2**30), 2**49, 2**57, -(2**62))
    states = (1, 2), (2**63 - 999, -5), (-(2**63) + 999, 2**34), (2**61, 2**56)
    calls = [(a, start, *state) for start in starts for state in states]
    f = check(source, *calls, leaves=True)
    check(source, calls[0], calls[-1], stages=True, leaves=True)
    loops = f.stages(*calls[0])[-1].graph.find("prim::Loop")
    assert any(all(node.kind != "prim::Guard" for node in loop.walk()) for loop in loops) == is_bounded


@pytest.mark.parametrize("step", ["if 0 <= k < len(a): a[k] += 1", "if not (k < 0 or k >= len(a)): a[k] += 1"])
def test_an_index_that_the_user_has_checked_is_not_checked_again(step):
    f = check(
        f"def f(a, at):\n    for i in at:\n        k = int(i)\n        {step}", (A, np.arange(-45, 45)), stages=True
    )
    assert not any(guard.parent for guard in f.stages(A, np.arange(3))[-1].graph.find("prim::Guard"))
