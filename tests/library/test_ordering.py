"""Native sorts and searches give NumPy's very bits, on inputs long enough for threads and vector code."""

import numpy as np
import pytest

from nbcompiler.ir.control import enclosing_loops
from tests.oracle import check, compiled

RANDOM = np.random.default_rng(0)
TIED = RANDOM.integers(-9, 9, (70, 700))
EDGES = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1e308, -1e308, 5e-324])


def assert_same_bits(function, *arguments):
    with np.errstate(all="ignore"):
        for ours, theirs in zip(function(*arguments), function.py_func(*arguments), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
            np.testing.assert_array_equal(np.signbit(ours) | np.isnan(ours), np.signbit(theirs) | np.isnan(theirs))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint8])
def test_ties_fall_as_in_numpy(dtype):
    f = check("def f(a): return np.sort(a), a.argsort(), a.argsort(0), np.median(a, 0)", (TIED.astype(dtype),))
    assert_same_bits(f, TIED.astype(dtype))
    if np.dtype(dtype).kind == "f":
        with np.errstate(over="ignore"):
            assert_same_bits(f, RANDOM.choice(EDGES, (301, 5)).astype(dtype))


def test_quantiles_are_rounded_as_in_numpy():
    a = RANDOM.normal(size=(200, 37))
    f = check("def f(a, q): return np.quantile(a, q, 1), np.percentile(a, 100 * q, 0)", (a, 0.3), (a, 1.5), (a, np.nan))
    for q in (0.0, 0.25, 1 / 3, 0.5, 0.999, 1.0):
        for values in (a, RANDOM.choice(EDGES, a.shape), RANDOM.choice(EDGES[1:4], a.shape), -abs(a) * 0):
            assert_same_bits(f, values, q)


def test_searches_of_keys_in_any_order():
    source = "def f(x, xp, fp): return np.interp(x, xp, fp), np.searchsorted(xp, x), np.digitize(x, xp)"
    knots = np.sort(RANDOM.integers(0, 400, 300) / 4)
    keys = np.concatenate([RANDOM.uniform(-5, 105, 5000), knots, EDGES])
    f = check(source, (keys, knots, knots))
    for x in (keys, np.sort(keys), np.sort(keys)[::-1].copy(), keys[:0]):
        for xp in (knots, knots[:2], np.sort(EDGES[1:]), np.sort(EDGES), knots[::-1].copy()):
            for fp in (RANDOM.normal(size=len(xp)), RANDOM.choice(EDGES, len(xp))):
                assert_same_bits(f, x, xp, fp)


def test_a_median_filter_is_native():
    source = """
        def f(image):
            out = np.zeros_like(image)
            for i in range(1, len(image) - 1):
                for j in range(image.shape[1]):
                    out[i, j] = np.median(image[i - 1 : i + 2, j : j + 3])
            return out
    """
    check(source, (RANDOM.random((5, 4)),), stages=True)


SEARCHES = """
    def f(table, keys):
        total = 0
        for _ in range(2):
            for key in keys:
                if key > 0:
                    total += np.searchsorted(table, key)
            {}
        return total
"""


@pytest.mark.parametrize(("step", "depth"), [("pass", 0), ("table[1] += 5", 1)])
def test_the_order_is_checked_outside_the_loops_that_leave_the_table_alone(step, depth):
    arguments = np.arange(9.0), np.array([3.5, -1, 2, 0.5])
    check(SEARCHES.format(step), arguments, (arguments[0][::-1].copy(), arguments[1]), stages=True, leaves=True)
    stage = next(s for s in compiled(SEARCHES.format(step)).stages(*arguments) if s.name == "hoist order checks")
    assert {len(enclosing_loops(node)) for node in stage.graph.find("array::reduce")} == {depth}


@pytest.mark.parametrize("bins", [1, 7, 100, 5000])
def test_an_item_on_an_edge_falls_in_numpys_bin(bins):
    edges = np.linspace(-0.3, 0.9, bins + 1)
    x = np.concatenate([RANDOM.normal(size=200_000), edges, np.nextafter(edges, 9), np.nextafter(edges, -9), EDGES])
    source = "def f(x, n, edges): return *np.histogram(x, n, (-0.3, 0.9)), *np.histogram(x, edges, density=True)"
    assert_same_bits(check(source, (x, bins, edges), (x[:0], bins, edges)), x, bins, edges)


@pytest.mark.parametrize("text", ["np.histogram(np.hypot(x, x), 9, (0, 2))", "np.searchsorted([0, 1], np.exp(x))"])
def test_the_items_are_computed_block_by_block_and_never_stored(text):
    stages = check(f"def f(x): return {text}", (x := RANDOM.random(40_000),)).stages(x)
    assert not [remark for stage in stages for remark in stage.remarks if remark.text.startswith("not fused")]
