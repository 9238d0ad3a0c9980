"""The inline forms of the transcendental functions are within 4 ulp of the true value, and right at the edges."""

import numpy as np
import pytest

from nbcompiler.ops.scalars import VECTOR_MATH
from tests.graphs import worst_placement
from tests.oracle import compiled

MOST_ULP = 4
SAMPLES = 40_000


def arguments(dtype):
    """Every magnitude, the usual ones densely, and the neighbours of each place where a formula changes."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    any_bits = np.frombuffer(rng.bytes(SAMPLES * limits.dtype.itemsize), dtype)
    usual = [rng.uniform(-limit, limit, SAMPLES) for limit in (1, 4, 30, 800, 1e5, 1e12)]
    tiny = 10 ** rng.uniform(-17, 0, SAMPLES)
    overflows = np.log([float(limits.max), float(limits.tiny), float(limits.smallest_subnormal)])
    extremes = [0, 0.5, 1, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal, *overflows]
    quarter_turns = np.pi / 2 * np.concatenate([np.arange(SAMPLES), np.round(10 ** rng.uniform(4, 13, SAMPLES))])
    edges = np.concatenate([extremes, quarter_turns]).astype(dtype)
    values = np.concatenate([any_bits, *usual, 1 - tiny, 1 + tiny, tiny]).astype(dtype)
    values = np.concatenate([values, edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)])
    return np.concatenate([values, -values])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ufunc", VECTOR_MATH, ids=lambda ufunc: ufunc.__name__)
def test_accuracy(ufunc, dtype):
    if np.finfo(np.longdouble).nmant <= np.finfo(dtype).nmant:
        pytest.skip("this machine has no wider type to compare with")
    function = compiled(f"def f(x):\n    return np.{ufunc.__name__}(x)")
    with np.errstate(all="ignore"):
        x = arguments(dtype)
        got, true = function(x), ufunc(x.astype(np.longdouble))
        rounded = true.astype(dtype)
        ulp = np.abs(got - true) / np.spacing(np.abs(rounded))
    assert worst_placement(function, x) == "native"
    assert got.dtype == dtype
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~is_finite], rounded[~is_finite])
    np.testing.assert_array_equal(np.signbit(got[rounded == 0]), np.signbit(rounded[rounded == 0]))
    worst = np.argmax(np.where(is_finite, ulp, 0))
    assert ulp[worst] <= MOST_ULP, f"{ufunc.__name__}({x[worst]!r}) is {got[worst]!r}, not {rounded[worst]!r}"


def test_other_arithmetic_is_exact_with_no_fused_multiply_add():
    a, b = np.random.default_rng(0).normal(size=(2, 1000))
    function, arguments = compiled("def f(a, b, c):\n    return a * b + c, a / 3, np.sqrt(a * a)"), (a, b, -a * b)
    assert worst_placement(function, *arguments) == "native"
    np.testing.assert_array_equal(function(*arguments), function.py_func(*arguments))
