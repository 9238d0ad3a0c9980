"""Each rule agrees with central differences, as do the library's functions and whole programs."""

import numpy as np
import pytest

from nbcompiler.interpreter import interpret
from nbcompiler.ir.graph import Graph
from nbcompiler.ir.schema import Level
from nbcompiler.ir.types import F64
from nbcompiler.ops.build.builder import Builder
from nbcompiler.ops.routines import ufunc_named
from nbcompiler.ops.scalars import SCALAR_OPS
from nbcompiler.passes.gradients.partials import SPECIAL_FUNCTIONS, pulled_back
from tests.gradients import programs, random_programs
from tests.gradients.differences import check, define, interpreted, natively, slope
from tests.nn.cases import CASES, operands
from tests.sampling import IS_WHOLE, sampled

MADE_LATER = {"reorderable_add", "reorderable_min", "reorderable_max", "hypot_beside"}
"""Only the passes after differentiation write these."""
DIFFERENTIABLE = [kind for kind, op in SCALAR_OPS.items() if op.derivative]
POINTS = (0.37, 0.81, 1.3), (1.7, 0.45, -0.6), (-0.62, 1.4, 0.2), (-2.3, -0.7, 0.9)
WITH_PYTHON_FIRST = ("a generator that the function seeds", "a routine on numbers, after the work has begun")
"""The rest of each is compiled only once that Python has run."""
ON_FLOATS = [case for case in CASES if "quant" not in case.ours and "rescale" not in case.ours]
RUN = natively if IS_WHOLE else interpreted


def test_every_op_that_gives_a_float_has_a_derivative():
    on_floats = {kind for kind, op in SCALAR_OPS.items() if op.spelling("f") and not op.is_test}
    assert on_floats - set(DIFFERENTIABLE) == {f"scalar::{name}" for name in MADE_LATER}


@pytest.mark.parametrize("name", [*DIFFERENTIABLE, *(f"special.{name}" for name in SPECIAL_FUNCTIONS)])
def test_row(name):
    is_row = name in SCALAR_OPS
    evaluate = SCALAR_OPS[name].evaluate if is_row else ufunc_named(name)
    arity, graph = SCALAR_OPS[name].arity if is_row else evaluate.nin, Graph(Level.ARRAYS)
    b, inputs = Builder(graph.block.end), [graph.block.head.add_output(F64) for _ in range(arity)]
    attrs = {} if is_row else {"routine": name, "loop": "d" * arity + "->d"}
    node = b.insert(name if is_row else "routine::element", inputs, [F64], **attrs)
    adjoint = b.constant(1.5, F64.dtype)
    graph.block.end.set_inputs([pulled_back(b, node, slot, adjoint, lambda value: value) for slot in range(arity)])
    with np.errstate(all="ignore"):
        points = [point for point in np.array(POINTS)[:, :arity] if np.isfinite(evaluate(*point))]
        assert points
        for point, slot in ((point, slot) for point in points for slot in range(arity)):
            wanted = 1.5 * slope(evaluate, [*point], [slot], [1.0])
            np.testing.assert_allclose(interpret(graph, point)[slot], wanted, rtol=1e-7, atol=1e-9)


def check_by_all(source, run):
    arguments = programs.arguments_for(function := define(source))
    check(function, *arguments, argnums=tuple(range(len(arguments))), run=run)


@pytest.mark.parametrize("text", sampled(programs.EXPRESSIONS, 20))
def test_expression(text):
    check_by_all(programs.of_expression(text), RUN)


@pytest.mark.parametrize("name", sampled(programs.STATEMENTS, 12))
def test_statements(name):
    check_by_all(programs.STATEMENTS[name], natively if name in WITH_PYTHON_FIRST else RUN)


@pytest.mark.parametrize("name", programs.ALIASES)
def test_memory_with_two_names(name):
    check_by_all(programs.ALIASES[name], RUN)


@pytest.mark.parametrize("case", sampled(ON_FLOATS, 3), ids=lambda c: c.ours)
def test_layer(case):
    *statements, result = case.ours.split("; ")
    given = {name: x for name, x in operands(case.dims).items() if name in compile(case.ours, "", "exec").co_names}
    body = "; ".join([*statements, f"return np.sum(np.sin({result}))"])
    source = f"from nbcompiler import nn\ndef f({', '.join(given)}):\n    {body}"
    argnums = tuple(number for number, x in enumerate(given.values()) if x.dtype.kind == "f")
    check(source, *given.values(), argnums=argnums, run=RUN)


@pytest.mark.parametrize("seed", sampled(range(200), 5))
def test_random_program(seed):
    assert random_programs.outcome(seed, RUN) in ("agrees", "refused")


def gradient(expression, *arguments):
    names = ", ".join("xy"[: len(arguments)])
    function = define(f"def f({names}):\n    return {expression}")
    return interpreted(function, arguments, tuple(range(len(arguments))))[1]


def test_at_a_kink_it_is_the_mean_of_the_two_sides():
    x = np.array([0.0, 2.0, 2.0])
    np.testing.assert_equal(gradient("np.abs(x).sum() + 10 * x.max()", x), ([0, 6, 6],))
    np.testing.assert_equal(gradient("np.maximum(x, y).sum() + np.floor(y)", x, 2.0), ([0, 0.5, 0.5], 2))
    assert gradient("max(x, y)", 1.0, 1.0) == (1, 0)


def test_vectors_that_are_not_used_may_share_a_value():
    for routine, index in ("eigh", 1), ("svd", 0):
        matrix = "np.array([[x[0], x[1], 0, 0], [x[1], 5, 0, 0], [0, 0, 3, 0], [0, 0, 0, 3]])"
        check(f"def f(x):\n    return np.linalg.{routine}({matrix})[{index}][0, 0] ** 2", np.ones(2), run=RUN)


SEAMS = {
    **dict.fromkeys(("nn.sigmoid(x)", "nn.celu(x, 0.7)", "nn.elu(x)", "nn.softplus(x)", "np.exp(1j * x).imag"), 0.0),
    **dict.fromkeys(("math.fsum([x[0], 1.0])", "ndimage.correlate(np.arange(3.0), x)", "np.logaddexp(x, 0)"), 0.0),
    **dict.fromkeys(
        ("math.lgamma(x[0])", "math.lgamma(x[0] + 4)", "np.interp(x, np.arange(3.0), np.arange(3.0))"), 1.0
    ),
    "np.arange(1.0, 4.0) ** x[0]": 0.5,
}
"""Smooth functions, each at a point where its formula has a special case."""


@pytest.mark.parametrize("expression", SEAMS)
def test_a_special_case_of_a_smooth_function_has_its_slope(expression):
    f = define(f"from scipy import ndimage\nfrom nbcompiler import nn\ndef f(x):\n    return np.sum({expression})")
    x = np.full(1, SEAMS[expression])
    np.testing.assert_allclose(RUN(f, [x], (0,))[1][0], slope(f, [x], [0], [1.0]), rtol=1e-4)


@pytest.mark.parametrize("expression", ["np.sqrt(y * x[0])", "np.log(y) @ x", "(np.log(y) @ np.outer(x, x))[:, 0]"])
def test_an_arm_of_where_that_is_not_taken_gives_no_nan(expression):
    y = np.linspace(-1, 2, 20 * 17).reshape(20, 17)
    source = f"def f(x, y):\n    return np.where(y[:, 0] > 0, ({expression}).T, 0.0).sum()"
    (derivative,) = check(source, np.ones(17), y, run=RUN)
    assert np.isfinite(derivative).all() and derivative.any()
