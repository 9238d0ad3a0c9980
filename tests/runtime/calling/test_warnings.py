"""Native code gives NumPy's warnings, on their lines, and no others. `check` compares them."""

import warnings

import numpy as np
import pytest

from tests.oracle import check, compiled, crossings, observe

X = np.array([1.0, 0.0, -1.0, 1e308])

WARN = {
    "a division and a root": ("y = 1 / x\n    return y, np.sqrt(x)", X),
    "an overflow in a fused chain": ("return (x * 10 + 1) * 0.5", X),
    "a scalar in a loop": ("t = x[3]\n    for i in range(3):\n        t = t * 10\n    return t", X),
    "integers": ("return x // x[1], x[3] + x[3]", np.array([1, 0, -1, 2**62])),
    "a cast": ("return (x * 1).astype(np.int32)", X),
    "a small array that is updated": ("x *= 10\n    x -= x", X),
    "a large array that is updated": ("x[:] = 1 / x", np.arange(100_000.0)),
    "a number that is too large for float32": ("return np.where(x > 0, x, 1e150)", X[:3].astype(np.float32)),
    "divmod": ("return divmod(x, x[1])", np.array([-128, -1], np.int8)),
    "constants": ("return x + np.float64(1) / np.float64(0)", X[:3]),
}
SILENT = {
    "NaNs that pass through": ("return np.maximum(x, 0) * 2, x < 1, x.max(), x.sum()", np.array([np.nan, 1.0] * 20)),
    "an infinite sum": ("return x.sum()", np.array([np.inf, 1.0] * 20)),
    "elements that a mask leaves out": ("x[x > 0] = 1 / x[x > 0]", X),
    "an arm that is not taken": ("for i in range(4):\n        if x[1] != 0:\n            x[i] = x[0] / x[1]", X),
}


@pytest.mark.parametrize("name", [*WARN, *SILENT])
def test_the_warnings_are_numpys(name):
    body, argument = (WARN | SILENT)[name]
    function = check(f"def f(x):\n    {body}", (argument,), (argument,))
    assert bool(observe(function, (argument.copy(),)).warned) == (name in WARN)


def test_a_replay_does_not_write_the_callers_array_again():
    check("def f(x, y):\n    x[:] = x * y + 1", (np.ones(4), X * 1), (X, X))


@pytest.mark.parametrize("body", ["return (1 / x).max()", "x[0] = 5; x[1:] = 1 / x[1:]; x[0] = 6"])
def test_an_error_filter_raises_after_the_writes_that_python_makes(body):
    function, ours, theirs = compiled(f"def f(x): {body}"), X.copy(), X.copy()
    with warnings.catch_warnings(action="error"):
        for run, argument in ((function, ours), (function.py_func, theirs)):
            with pytest.raises(RuntimeWarning, match="divide by zero"):
                run(argument)
    assert ours.tolist() == theirs.tolist()


def test_errstate_silences_native_code():
    function = compiled("def f(x): return 1 / x")
    with warnings.catch_warnings(action="error"), np.errstate(divide="ignore"), crossings() as counts:
        assert function(X)[1] == np.inf
    assert (counts.entries, counts.exits) == (1, 0)


@pytest.mark.parametrize(
    "call", ["x[:0].mean()", "x[:1].var(ddof=1)", "np.nanmax(x * np.nan)", "np.nanmean(x * np.nan)"]
)
def test_a_statistic_of_nothing_warns(call):
    check(f"def f(x): return {call}", (X[:3],), leaves=True)


def test_errstate_raises_even_for_a_value_that_is_never_used():
    check("def f(x):\n    with np.errstate(divide='raise'):\n        1 / x\n        return x + 1", (X,), placement=None)


@pytest.mark.parametrize("loop", ["for i in range(n):", "for i in range(len(x)):\n        if x[i] < 0:"])
def test_an_overflow_that_a_loop_never_reaches_gives_no_warning(loop):
    check(f"def f(x, b, c, n):\n    {loop} x[i] = b - c", (np.ones(30), np.uint8(1), np.uint8(3), 0))
