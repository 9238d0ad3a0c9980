"""Sparse matrices and frozen distributions, which native code reads before a region starts."""

import numpy as np
import pytest
from scipy import sparse, special, stats

import nbcompiler
from tests.oracle import check, compiled, crossings, difference, observe

RANDOM = np.random.default_rng(0)
DENSE = RANDOM.normal(size=(7, 5)) * (RANDOM.random((7, 5)) < 0.4)
V, W = RANDOM.normal(size=5), RANDOM.normal(size=7)


def repeated(expression, parameters="a, x"):
    return f"def f({parameters}):\n    for _ in range(2):\n        y = {expression}\n    return y"


def interpreted(source, *arguments):
    """The last stage gives SciPy's bits. Gives whether it has a native product."""
    function = compiled(source)
    stages = function.stages(*arguments)
    assert difference(observe(function.py_func, arguments), observe(stages[-1].run, arguments), warns=False) is None
    regions = stages[-1].graph.find("prim::Region")
    return any(
        region.attrs["fallback"].find("scipy::sparse.product") for region in regions if "fallback" in region.attrs
    )


@pytest.mark.parametrize("cls", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.dia_matrix])
def test_a_product_in_a_loop_has_scipys_bits(cls):
    check(repeated("2 * (a @ (x + 1)) - 1"), (cls(DENSE), V))


@pytest.mark.parametrize("cls", [sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize(
    ("expression", "matrix", "x"),
    [
        ("a.dot(x)", DENSE, np.outer(V, W)),
        ("a @ x", DENSE, np.outer(W, V).T),
        ("a @ x", DENSE, V[:, None]),
        ("a.T @ x", DENSE, W),
        ("x @ a", DENSE, W),
        ("a @ x", DENSE * (1 + 2j), V * (3 - 1j)),
        ("a @ x", DENSE.astype(np.float32), V.astype(np.float32)[::-1]),
        ("a @ x", (DENSE * 9).astype(int), np.arange(5)),
        ("a @ x", DENSE * 0, V * np.inf),
        ("a @ x", DENSE[:0], V),
        ("a @ x", DENSE, W),
    ],
)
def test_the_kinds_of_product(cls, expression, matrix, x):
    assert interpreted(repeated(expression), cls(matrix), x)


def test_a_star_is_a_product_only_for_a_matrix():
    assert interpreted(repeated("a * x"), sparse.csr_matrix(DENSE), V)
    assert not interpreted(repeated("(a * x).toarray()"), sparse.csr_array(DENSE), V)
    assert not interpreted(repeated("(a * np.sum(x)).toarray()"), sparse.csr_matrix(DENSE), V)
    assert not interpreted(repeated("(a.T @ a).toarray()"), sparse.csr_array(DENSE), V)
    assert not interpreted(repeated("a @ x"), sparse.lil_array(DENSE), V)


def test_its_arrays_are_attributes():
    source = """
        def f(a, x):
            for i in range(a.shape[0]):
                for k in range(a.indptr[i], a.indptr[i + 1]):
                    a.data[k] *= x[a.indices[k]]
            return a @ x
    """
    check(source, (sparse.csr_array(DENSE), V))


def test_a_matrix_is_read_afresh_on_each_call():
    source = "def f(x):\n    for _ in range(2):\n        x = A @ x\n    return x"
    namespace, square = nbcompiler.define(source), DENSE[:5]
    for matrix in (sparse.csr_array(square), sparse.csr_array(2 * square), sparse.csc_array(square), square):
        namespace.f.__globals__["A"] = matrix
        with crossings() as counts:
            np.testing.assert_allclose(namespace.f(V), matrix @ (matrix @ V), rtol=1e-14)
        assert counts.entries


def test_a_frozen_distribution_is_read_afresh_on_each_call():
    frozen = stats.gamma(2, scale=3.0), stats.gamma(3, scale=0.5), stats.gamma(2, loc=1.0), stats.norm(2, scale=3.0)
    check(repeated("d.cdf(x) + 1", "d, x"), *((each, V) for each in frozen), slack=1)


def test_a_replaced_method_of_a_distribution_is_called(monkeypatch):
    function = compiled("from scipy.stats import norm\ndef f(x): return norm.cdf(x) + 1")
    assert function(0.0) == 1.5
    monkeypatch.setitem(vars(stats.norm), "cdf", lambda x: 7)
    assert function(0.0) == 8


def test_python_runs_special_functions_that_are_asked_to_complain():
    function = compiled("from scipy import special\ndef f(x): return special.gamma(x) + special.gammaln(x)")
    with crossings() as counts:
        function(np.zeros(3))
    assert counts.entries
    with special.errstate(singular="raise"), pytest.raises(special.SpecialFunctionError):
        function(np.zeros(3))


def test_a_routine_does_not_swallow_an_earlier_warning():
    source = "from scipy import special\ndef f(x):\n    y = x * x\n    return y, special.ndtr(x)"
    check(source, (np.array([1e300, 1.0]),))
