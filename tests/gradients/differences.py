"""The oracle for gradients: central differences of the function as CPython runs it."""

import copy
import warnings
from functools import partial

import numpy as np

import nbcompiler
from nbcompiler import pipeline
from nbcompiler.compiling import compiling
from nbcompiler.interpreter import interpret
from nbcompiler.ops.values.scripted import script_of
from nbcompiler.ops.values.trees import take_apart

STEP = 1e-5


def leaves_of(nest):
    take_apart(nest, leaves := [])
    return leaves


def moved(nest, direction, step):
    tree = take_apart(nest, leaves := [])
    pairs = zip(leaves, direction)
    return tree.build(
        np.array(x + step * d, order="K") if isinstance(x, np.ndarray) else x + step * float(d) for x, d in pairs
    )


def slope(function, arguments, argnums, direction, step=STEP):
    """Along a direction, from four points, so that the error is of the fourth order."""

    def at(distance):
        given = list(copy.deepcopy(arguments))
        for number, part in zip(argnums, moved(tuple(given[k] for k in argnums), direction, distance)):
            given[number] = part
        with warnings.catch_warnings(action="ignore"):
            return float(function(*given))

    return (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)


def settled_slope(with_step):
    """Half the step must give the same. If not, rounding calls for a longer step, or a kink for a shorter one."""
    for step in (STEP, 100 * STEP):
        if np.isclose(whole := with_step(step), with_step(step / 2), rtol=1e-7, atol=1e-9):
            return whole
    return with_step(STEP / 32)


def directions(nest, count=2):
    rng = np.random.default_rng(0)
    return [[rng.normal(size=np.shape(x)) for x in leaves_of(nest)] for _ in range(count)]


def along(gradient, direction):
    return sum(float(np.sum(g * d)) for g, d in zip(leaves_of(gradient), direction, strict=True))


def form_of(nest):
    tree = take_apart(nest, leaves := [])
    return tree, [(type(x), np.shape(x), np.asarray(x).dtype) for x in leaves]


def define(source):
    """The function `f` of some source, as Python's own."""
    return nbcompiler.define("import math\nimport numpy as np\n" + source).f.py_func


def interpreted(function, arguments, argnums):
    """The gradient's own passes, and then the reference interpreter, which spares the wait for machine code."""
    case, inputs, nests, _ = script_of(nbcompiler.value_and_grad(function, argnums)).prepare(arguments, {})
    passes = [step for step in case.dispatcher.passes if step.phase in ("types", "gradient")]
    with compiling(case.graph):
        graph = pipeline.run_all(case.graph.copy(), passes, case.dispatcher.describe(inputs))
    ((value, *derivatives),) = interpret(graph, inputs)
    return value, tuple(case.nested(iter(derivatives), nests).values())


def natively(function, arguments, argnums):
    return nbcompiler.value_and_grad(function, argnums)(*arguments)


def check(function, *arguments, argnums=(0,), run=natively):
    """The value, the gradient's form and its slopes must be right, and the arguments must stay as they were."""
    function, before = define(function) if isinstance(function, str) else function, copy.deepcopy(arguments)
    value, gradient = run(function, arguments, argnums)
    wanted = tuple(arguments[k] for k in argnums)
    np.testing.assert_equal(leaves_of(wanted), leaves_of(tuple(before[k] for k in argnums)))
    assert form_of(gradient) == form_of(wanted)
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_allclose(value, function(*copy.deepcopy(arguments)), rtol=1e-10, atol=1e-12)
    for direction in directions(wanted):
        expected = settled_slope(partial(slope, function, arguments, argnums, direction))
        np.testing.assert_allclose(along(gradient, direction), expected, rtol=1e-6, atol=1e-8)
    return gradient
