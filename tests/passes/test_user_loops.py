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


def test_a_handler_that_leaves_the_loop_sees_nothing_of_later_turns():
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
