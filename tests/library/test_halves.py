"""float16 has NumPy's bits: on every half there is, with the processor's conversions and without them."""

import numpy as np
import pytest

from nbcompiler.dispatch.runner import RUNNERS
from nbcompiler.library.numpy.halves import ROOTS_FOR_ANY_SCALAR
from tests.graphs import worst_placement
from tests.oracle import check, compiled

EVERY = np.arange(2**16, dtype=np.uint16).view(np.float16)
FINITE = np.sort(EVERY[np.isfinite(EVERY)])
SHUFFLED = np.random.default_rng(0).permutation(FINITE)
NORMAL = np.random.default_rng(0).normal(size=(40, 50)).astype(np.float16)


def near_ties(dtype):
    """Each midpoint of two halves, its two neighbours, and what is beyond the range of halves."""
    middles = (FINITE[1:].astype(dtype) + FINITE[:-1]) / 2
    points = np.concatenate([middles, np.array([65520, -65520, 1e30, 1e-30], dtype)])
    special = np.array([np.inf, -np.inf, np.nan, -0.0], dtype)
    return np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf), special])


def test_conversions():
    source = "def f(h, s, d, i): return h.astype('f4'), s.astype('f2'), d.astype('f2'), i.astype('f2')"
    quiet = np.append(FINITE, np.float16([np.inf, -np.inf, np.nan]))
    check(source, (quiet, near_ties(np.float32), near_ties(np.float64), np.arange(-70_000, 70_000)))


def test_conversions_that_llvm_merges_are_linked():
    wide = near_ties(np.float64)[::500]
    check("def f(x): return np.copysign(x, x[::-1]).astype(np.float32).astype(np.float16)", (wide,))


def test_each_op_is_rounded():
    source = "def f(x, y): return x * y + x / 3 - y, x // y, x % y, np.sqrt(abs(x)), np.radians(x), x < 0.1"
    check(source, (FINITE, SHUFFLED))


def test_of_two_zeros_the_first_is_kept():
    zeros = np.float16([0.0, -0.0, 1.0])
    check("def f(x, y): return np.minimum(x, y), np.fmax(x, y), np.clip(x, y, y)", (zeros, -zeros))


def test_only_the_operator_takes_a_root():
    source = "def f(x, h): return x**0.5, x**h, np.power(x, 0.5), x ** np.float16(h)"
    check(source, (np.float16([-0.0, -np.inf, 4]), 0.5), placement=None if ROOTS_FOR_ANY_SCALAR else "native")


def test_a_loop_on_scalars_keeps_them_in_objects():
    source = """
    def f(x, start):
        total, kept = start, []
        for i in range(len(x)):
            total += x[i] * 0.1
            x[i] = np.exp(total / 8)
            kept.append(total)
        return total, kept, float(total), int(total)
    """
    check(source, (NORMAL[0], np.float16(0.3)), stages=True)


def test_totals_are_rounded_where_numpy_rounds_them():
    source = "def f(x): return x.sum(0), x.T.sum(1), x.sum(1), x.mean(0), x[:, 0].sum(), x[:, 0].cumsum()"
    assert check(source, (np.full((5000, 2), 3, np.float16),))(np.ones((5000, 2), np.float16))[0][0] == 2048


def test_a_median_does_not_overflow():
    check("def f(x): return np.median(x, axis=1)", (np.full((3, 4), 60_000, np.float16),))


def test_a_product_is_summed_in_float32(cost_model):
    check("def f(a): return a @ a.T, np.linalg.norm(a)", (np.round(NORMAL * 4) / 4,))
    assert worst_placement(compiled("def f(a): return a @ a.T"), NORMAL) == "native"


def test_one_op_by_itself_pays(cost_model):
    check("def f(x): return x + x", (NORMAL,))


@pytest.mark.parametrize("call", ["np.linalg.inv(x)", "np.linalg.det(x)", "np.fft.irfft(x)"])
def test_a_routine_that_has_no_loop_for_them_does_as_it_does_in_python(call):
    check(f"def f(x):\n    for _ in range(3): y = {call}\n    return y", (np.eye(2, dtype=np.float16),), placement=None)


def test_the_processors_flag_is_not_believed_after_the_load_of_one_half():
    """Its conversion takes in stale lanes too, which no test can choose."""
    for line, is_doubted in ("u += x[0]", True), ("u += x", False):
        before = set(RUNNERS)
        function = compiled(f"def f(x, u):\n    {line}")
        function(np.ones(9, np.float16), np.zeros(9))
        (runner,) = set(RUNNERS) - before
        assert any(stretch.may_flag_falsely for stretch in runner.native.program.flags.stretches) == is_doubted
