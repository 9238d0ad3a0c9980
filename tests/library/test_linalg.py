"""Native loops call the inner loops of `np.linalg`: the same bits, and NumPy's own errors."""

import numpy as np
import pytest

import nbcompiler
from tests.oracle import check, compiled

ALL = """
    def f(stack, b):
        for a in stack:
            last = np.linalg.inv(a), np.linalg.solve(a.T, b), np.linalg.solve(a, b[::-1, 0])
            last += np.linalg.det(a), np.linalg.cholesky(a)
        return last
"""


def operands(n, dtype):
    m = np.random.default_rng(n).normal(size=(3, n, n + 1))
    return (m @ m.mT + np.eye(n)).astype(dtype), m[0].astype(dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_bits_are_numpys(dtype):
    function = check(ALL, operands(4, dtype), stages=dtype is np.float32)
    for n in (2, 4, 15):
        for ours, theirs in zip(function(*operands(n, dtype)), function.py_func(*operands(n, dtype)), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("call", ["inv(a)", "solve(a, a[0])", "cholesky(a)", "det(a) * a"])
def test_python_takes_over_where_numpy_may_raise(call):
    source = f"""
        def f(stack, out):
            for i, a in enumerate(stack):
                out[i] += 1
                out[i] += np.sum(np.linalg.{call})
    """
    good = np.eye(2) + 1
    odd = np.ones((2, 2)), -good, good * np.nan, good * np.inf, np.diag([1, np.nan])
    stacks = [*(np.array([good, a, good]) for a in odd), np.ones((3, 2, 3)), np.ones((3, 0, 0))]
    check(source, *((stack, np.zeros(3)) for stack in stacks), leaves=True)


@pytest.mark.parametrize(
    ("a", "placement"),
    [(np.eye(2) * 1j, "native"), (np.array([np.eye(2)] * 3), "native"), (np.array([[np.eye(2)] * 3] * 2), "library")],
    ids=["complex", "a stack", "a stack with two axes"],
)
def test_what_is_native(a, placement):
    check("def f(a):\n    for _ in range(2):\n        a = np.linalg.inv(a)\n    return a", (a,), placement=placement)


def test_a_gpu_and_mlir_leave_lapack_to_numpy():
    function = compiled("def f(a):\n    for _ in range(2):\n        a = np.linalg.inv(a + 1)\n    return a")
    graph = nbcompiler.script(function.py_func, device="cuda").stages(np.eye(2))[-1].graph
    assert [node.attrs["op"] for node in graph.find("prim::LibraryCall")] == ["np::linalg.inv"]
    with pytest.raises(nbcompiler.CompileError, match="NumPy's own routines"):
        function.to_mlir(np.eye(2))
