"""Sizes keep their names through NumPy, and typed library calls keep the code after them compiled."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nbcompiler.ir.graph import Graph
from nbcompiler.ir.schema import Level
from nbcompiler.ir.sizes import Size
from nbcompiler.ir.types import Array
from nbcompiler.library.tracing.probe_shapes import by_example
from nbcompiler.library.tracing.tracer import Tracer
from tests.graphs import dispatcher_of
from tests.library.harness import row
from tests.library.operands import Variant
from tests.oracle import check, compiled

MODES_HAVE_NO_GAPS = stats.mode(np.ones((2, 3, 4)), axis=1).mode.flags.c_contiguous
"""Older versions of SciPy give a view of an array that holds the counts too."""

expressions = st.recursive(
    st.sampled_from(["n", "m", "1", "2", "3", "4"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner)
        | st.builds("({} // {})".format, inner, st.sampled_from(["2", "3", "m", "(2 * m)", "(m + 1)"]))
    ),
    max_leaves=8,
)


@given(expressions, st.integers(0, 40), st.integers(1, 9))
def test_a_size_simplifies_without_changing_its_value(text, n, m):
    symbolic = "".join(
        f"of({letter!r})" if letter in "nm" else f"of({letter})" if letter.isdigit() else letter for letter in text
    )
    size, values = eval(symbolic, {"of": Size.of}), {"n": n, "m": m}
    assert size.evaluate(values) == eval(str(size), dict(values)) == eval(text, dict(values))


@pytest.mark.parametrize(
    ("text", "inferred"),
    [
        ("x[1:-1, ::2]", "f64[n - 2, (m + 1)//2]{strided}"),
        ("x.reshape(-1)", "f64[m*n]"),
        ("t.reshape(t.shape[0], -1)", "f64[n, k*m]"),
        ("np.concatenate([v, w])", "f64[m + n]"),
        ("a, b = np.split(v, 2); b", "f64[n//2]"),
        ("np.pad(x, (1, 2))", "f64[n + 3, m + 3]"),
        ("sliding_window_view(v, 3).sum(1)", "f64[n - 2]"),
        ("np.convolve(v, w)", "f64[m + n - 1]"),
        ("np.linalg.inv(s)", "f64[n, n]"),
        ("np.fft.irfft(v)", "f64[2*n - 2]"),
        ("np.median(t, 1)", "f64[n, k]"),
        ("np.random.rand(n, 1000)", "f64[n, 1000]"),
        ("np.random.multinomial(3, v * v / (v @ v))", f"i{np.iinfo(np.long).bits}[n]"),
        ("special.multigammaln(abs(x) + 2, 3)", "f64[n, m]"),
        ("as_strided(t, (2, *t.shape), (0, *t.strides))", "f64[2, n, m, k]{strided, overlaps}"),
        ("stats.mode(t, axis=1).mode", "f64[n, k]" if MODES_HAVE_NO_GAPS else "f64[n, k]{strided}"),
        ("np.linalg.eigh(s).eigenvalues", "f64[n]"),
        ("np.unique(v)", "f64[u1]"),
        ("np.nonzero(x)", "tuple(i64[u1]{strided}, i64[u1]{strided})"),
        ("a = v[v > 0]; np.concatenate([a[1:], a, v])", "f64[n + 2*u1 - 1]"),
        ("w + v, np.concatenate([v, w])", "tuple(f64[n], f64[2*n])"),
        ("v[1:] * w, np.pad(w, 1)", "tuple(f64[n - 1], f64[n + 1])"),
        ("x @ v, v * 2", "tuple(f64[n], f64[m])"),
        ("np.linalg.solve(s, v), s.T * 2", "tuple(f64[n], f64[n, n]{order=(1, 0)})"),
    ],
)
def test_sizes_are_named(text, inferred):
    assert str(row(text).compile(Variant())[1][-1]) == inferred


def test_a_size_that_cannot_be_varied_is_not_taken_for_a_constant():
    b = Tracer(Graph(Level.ARRAYS).block.end)
    vector = b.graph.block.head.add_output(Array(np.dtype(float), (None,)))
    assert by_example(b, lambda v: v.reshape(5) * 2, [vector], {}).type.shape == (None,)


@pytest.mark.parametrize("other", ["x.astype(np.int32)", "x[0]"])
def test_unlike_arrays_that_meet_stay_native(other):
    source = f"""
    def f(x, flag):
        y = x * 2 if flag else {other}
        y[0] += 1
        total = 0.0
        for item in y:
            total = total + item
        return np.abs(y + 1).sum(-1), np.concatenate([y, y]), y.shape, total
    """
    check(source, *((np.arange(6.0).reshape(2, 3), flag) for flag in (True, False)))


def test_an_op_that_only_one_of_two_arrays_allows_raises_on_the_other():
    source = "def f(x, flag):\n    y = x if flag else x[0]\n    return y[1, 1] + y.sum()"
    check(source, (np.eye(3), True), (np.eye(3), False))


def test_code_after_a_library_call_is_native_before_any_run():
    function = compiled("def f(a):\n    s = np.sort(a)\n    return (s[1:] - s[:-1]).max()", strict=True)
    assert [line.placement for line in function.explain(np.ones(5)).lines] == ["library", "native"]


def test_a_named_tuple_from_the_library_unpacks_under_strict():
    function = compiled("def f(a):\n    w, v = np.linalg.eigh(a)\n    return (v * w).sum(1)", strict=True)
    np.testing.assert_allclose(function(np.eye(3) + 1), function.py_func(np.eye(3) + 1))


def test_a_dtype_that_the_data_chooses_is_checked_at_run_time():
    rotation = np.array([[0.0, -1.0], [1.0, 0.0]])
    check("def f(a): return np.linalg.eigvals(a) * 2 + 1", (np.eye(2) + 1,), (rotation,), placement="library")


def test_compiling_leaves_the_random_streams_alone():
    function = compiled(
        "def f(rng):\n    np.random.rand(2)\n    return np.random.rand(3) - np.random.rand(3) + rng.random(3)"
    )
    results = []
    for run in (function, function.py_func):
        np.random.seed(5)
        results.append((run(rng := np.random.default_rng(1)), np.random.rand(), rng.random()))
    np.testing.assert_equal(*results)


def test_a_split_is_a_real_list():
    check(
        "def f(v):\n    parts = np.split(v, 2)\n    kept = (parts, v + 1)\n    parts.append(v)\n    return kept",
        (np.ones(4),),
        placement=None,
    )


def test_a_read_only_view_stays_read_only():
    check("def f(x):\n    d = np.diagonal(x * 2)\n    d[0] = 1\n    return d", (np.eye(3),), placement=None)


@pytest.mark.parametrize("item", ["i * 0.5", "(i, i * 2.0)"])
def test_a_list_built_in_a_loop_becomes_an_array_natively(item):
    text = f"def f(n):\n    out = []\n    for i in range(n):\n        out.append({item})\n    return np.array(out) * 2"
    check(text, (3,))
    check(text, (0,), leaves=True)


@pytest.mark.parametrize("call", ["erf(a)", "erfc(a)", "lgamma(a)", "log(a, 2)", "log(8, a)"])
def test_math_raises_where_python_does(call):
    check(f"def f(a): return math.{call}", (0.3,), (1.0,), (-2.0,), (-np.inf,), (np.nan,), leaves="lgamma" in call)


def test_a_view_that_overlaps_itself_is_as_writable_as_numpys():
    source = "def f(a, v): return a[1:], np.lib.stride_tricks.as_strided(v, (3, 2), (8, 8)), a + v[:2]"
    frames = np.lib.stride_tricks.as_strided(np.arange(9.0), (3, 2), (16, 8 * 3))
    function = check(source, lambda: (frames, np.arange(4.0)))
    assert all(view.flags.writeable for view in function(frames, np.arange(4.0)))


def test_the_code_after_a_shape_is_assigned_has_the_new_type():
    source = "def f(x):\n    x.shape = 2, -1\n    return x.sum(1)"
    function = check(source, (np.arange(6.0),), (np.arange(5.0),), placement="library", stages=True)
    assert not any(runner.others.variants for runner in dispatcher_of(function).variants[0].regions.values())


def test_lgamma_and_hypot_have_pythons_bits():
    values = np.exp(np.random.default_rng(0).uniform(-20, 20, 500))
    check("def f(x): return [math.lgamma(v) for v in x]", (np.append(values, np.arange(1.0, 9.0)),))
    pairs = np.append(np.random.default_rng(1).uniform(-1e9, 1e9, (20_000, 2)), [[0, 0], [3, 4], [np.nan, 1]], 0)
    check("def f(pairs): return np.array([math.hypot(x, y) for x, y in pairs])", (pairs,))
