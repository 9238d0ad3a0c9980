import numpy as np
import pytest

from tests.oracle import check

A = np.arange(1.0, 41.0)

# Each row: a body of `f(a, n)`, and whether its loop may run on threads.
LOOPS = {
    "a map": ("for i in range(len(a)): a[i] = a[i] * 2", True),
    "checks that leave the loop": ("for i in range(n): a[i + 1] += 1", True),
    "a check, and a result of its own": (
        "out = np.zeros(n)\n    for i in range(n): out[i] = a[i * i % 43]\n    return out",
        True,
    ),
    "a stride": ("for i in range(0, n, 3): a[i] *= 2", True),
    "an index that may be negative": ("for i in range(len(a)): a[i - n] += i", True),
    "a root of a square": ("for i in range(len(a)): a[i] = math.sqrt(a[i] * a[i] + 1)", True),
    "a root of anything": ("for i in range(len(a)): a[i] = math.sqrt(n - a[i])", False),
    "a check, and writes that the caller sees": ("for i in range(len(a)): a[i] = 1 // (n - i)", False),
    "a recurrence": ("for i in range(1, n): a[i] += 0.5 * a[i - 1]", False),
    "colliding writes": ("for i in range(len(a)): a[i % 2] += 1", False),
    "a sum": ("t = 0.0\n    for i in range(n): t += a[i]\n    return t", False),
    "an early end": ("for i in range(len(a)):\n        if i == n: break\n        a[i] = 0", False),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_is_a_kernel_only_if_no_one_can_tell(name):
    body, is_parallel = LOOPS[name]
    f = check(f"def f(a, n):\n    {body}", (A, 0), (A, 5), (A, 39), (A, 45), stages=True)
    assert bool(f.stages(A, 5)[-1].graph.find("prim::FusionGroup")) == is_parallel


def test_a_failed_check_on_another_thread_raises_for_the_first_bad_index():
    source = (
        "def f(a, at):\n    out = np.zeros(len(at))\n    for i in range(len(at)): out[i] = a[at[i]]\n    return out"
    )
    at = np.zeros(200_000, np.int64)
    f = check(source, (A, at))
    at[[70, 150_000]] = 41, 99
    with pytest.raises(IndexError, match="index 41"):
        f(A, at)


def test_a_recurrence_is_carried_and_its_checks_leave_the_loop():
    f = check("def f(a, n):\n    for i in range(1, n): a[i] += 0.5 * a[i - 1]", (A, 9))
    (loop,) = f.stages(A, 9)[-1].graph.find("prim::Loop")
    kinds = [node.kind for node in loop.walk()]
    assert (kinds.count("array::load"), kinds.count("prim::Guard")) == (1, 0)


def test_a_handler_that_leaves_the_loop_sees_nothing_of_later_iterations():
    source = """
    def f(a, at):
        out = np.zeros(len(at))
        for i in range(len(at)):
            try:
                out[i] = a[at[i]]
            except IndexError:
                break
        return out
    """
    at = np.zeros(200_000, np.int64)
    at[90_000] = 99
    check(source, (A, at), placement="python")


def test_a_stencil_over_swapped_arrays_is_a_kernel_unless_they_may_be_one():
    source = """
    def f(u, steps):
        v = u.copy()
        for _ in range(steps):
            for i in range(1, len(u) - 1):
                v[i] = u[i - 1] + u[i + 1]
            u, v = v, {}
        return u
    """
    for last, kernels in (("u", 2), ("v", 1)):
        f = check(source.format(last), (A, 3), stages=True)
        assert len(f.stages(A, 3)[-1].graph.find("prim::FusionGroup")) == kernels


@pytest.mark.parametrize("name", ["sqrt", "exp", "sin", "cos", "tan", "log", "log2", "log10"])
def test_a_math_function_raises_just_where_pythons_does(name):
    edges = (0.0, -0.0, 5e-324, -5e-324, 1.0, 709.5, 710.0, -800.0, np.inf, -np.inf, np.nan)
    check(f"def f(x): return math.{name}(x)", *((x,) for x in edges), leaves=name == "exp")


def test_a_loop_that_runs_in_slices_takes_every_iteration():
    source = """
    def f(start, stop):
        total = 0
        for i in range(start, stop):
            total ^= i
            if i == 140_000: break
        return total
    """
    check(source, (0, 65_536), (-1, 65_536), (7, 2**62), (2**63 - 70_000, 2**63 - 1), (5, 5))


SEARCH = """
def f(a, start, stop):
    total, best = 0.0, 1
    for i in range(start, stop):
        n, steps = abs(i) + 1, 0
        while n > 1:
            n, steps = n // 3, steps + 1
        {}
    return total, best
"""

# Each row: what an iteration does with its search, and whether the searches may be run ahead.
COMBINED = {
    "a sum, in order": ("total += a[steps] / 3", True),
    "a best so far": ("if steps > best: best, total = steps, float(i)", True),
    "an index that fails on a late iteration": ("total += a[i // 1000]", True),
    "an int that outgrows 64 bits": ("best = best + steps + 2**49", True),
    "a step that may raise": ("total = math.sqrt(total - steps + 9)", False),
    "a write": ("a[0] += steps; best += 1", False),
}


@pytest.mark.parametrize("name", COMBINED)
def test_the_independent_part_of_a_loop_that_accumulates_is_a_kernel(name):
    step, is_shared = COMBINED[name]
    f = check(SEARCH.format(step), (A, 0, 0), (A, 9, 2), (A, -7, 30), stages=True)
    check(SEARCH.format(step), (A, 3, 2**14 + 3), (A, -5, 41_000), leaves="outgrows" in name)
    assert bool(f.stages(A, 0, 9)[-1].graph.find("prim::FusionGroup")) == is_shared


def test_the_costly_terms_of_a_sum_are_shared_and_added_in_order():
    source = "def f(n, h):\n    s = 0.0\n    for i in range(n): s += math.exp(i * h) * math.cos(i)\n    return s"
    f = check(source, (0, 0.5), (7, 0.5), stages=True)
    check(source, (40_000, -1e-4), (40_000, 0.02))
    assert f.stages(7, 0.5)[-1].graph.find("prim::FusionGroup")


def test_a_variable_that_starts_dense_and_ends_strided_keeps_its_stride_through_the_strips():
    source = """
        def f(m, k):
            u = np.zeros(m.shape[1])
            for i, u in enumerate(m):
                a = k**3
            u[...] = m[k]
            return u
    """
    check(source, lambda: (np.arange(15.0).reshape(3, 5).T, 2))
