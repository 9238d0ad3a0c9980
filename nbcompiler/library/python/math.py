"""The `math` module: the same functions as NumPy's, but they give Python floats, and raise outside their domain."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy.element_math import is_finite, is_float, is_infinite, is_nan
from nbcompiler.library.numpy.ufuncs import ELEMENTS, floats_only
from nbcompiler.library.python.builtins import int_, scalar
from nbcompiler.library.python.iteration import as_plain
from nbcompiler.library.python.operators import operate
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.queries import python_class
from nbcompiler.library.tracing.tracer import Number, Traced, Tracer, Unsupported

SAME_NAME = [
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "radians", "degrees"),
    *("fabs", "copysign", "fmod", "isnan", "isinf", "isfinite"),
]
RENAMED = {
    "pow": np.power,
    **{f"a{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]},
}
NEVER_RAISE = {
    *("cbrt", "tanh", "atan", "atan2", "asinh", "erf", "erfc"),
    *("fabs", "copysign", "radians", "degrees", "isnan", "isinf", "isfinite"),
}
MAY_RAISE_FOR: dict[str, Callable[[Tracer, Value], Value]] = {
    "sqrt": lambda b, x: b.op("lt", x, 0),
    "exp": lambda b, x: b.op("lt", 709, x),
    **dict.fromkeys(("sin", "cos", "tan"), is_infinite),
    **dict.fromkeys(("log", "log2", "log10"), lambda b, x: b.op("le", x, 0)),
}
"""A test of the argument need not wait for the result, and can often be proved."""
FACTORIALS_THAT_FIT = 21
LANCZOS_G = 6.024680040776729583740234375
LANCZOS_TOP = (
    *(23531376880.410759688572, 42919803642.649098768958, 35711959237.355668049440, 17921034426.037209699920),
    *(6039542586.3520280050643, 1439720407.3117216736632, 248874557.86205415651146, 31426415.585400194380614),
    *(2876370.6289353724412254, 186056.26539522349504029, 8071.6720023658162106380, 210.82427775157934587251),
    2.5066282746310002701649,
)
LANCZOS_BOTTOM = tuple(np.polynomial.polynomial.polyfromroots(-np.arange(12)).tolist())
"""The coefficients of z (z + 1) ... (z + 11), from the constant up."""


def _register(name: str) -> None:
    ufunc = RENAMED.get(name) or getattr(np, name, None)
    element = floats_only(name) if ufunc is None else ELEMENTS[ufunc]

    def call(b: Tracer, *operands: Traced) -> Number:
        values = [b.cast(scalar(b, x), F64.dtype) for x in operands]
        if name in MAY_RAISE_FOR:
            b.guard(b.op("not", MAY_RAISE_FOR[name](b, *values)))
        result = element(b, *values)
        if name not in (*NEVER_RAISE, *MAY_RAISE_FOR):  # Python judges a result that is not finite, unless it was a NaN
            b.guard(b.op("or", is_finite(b, result), is_nan(b, values[0])))
        return Number(result)

    def unary(b: Tracer, x: Traced, /) -> Number:
        return call(b, x)

    def binary(b: Tracer, x: Traced, y: Traced, /) -> Number:
        return call(b, x, y)

    def logarithm(b: Tracer, x: Traced, base: Traced = ..., /) -> Traced:
        return call(b, x) if base is ... else operate(b, "truediv", call(b, x), call(b, base))

    decompose: Callable[..., Traced] = binary if ufunc is not None and ufunc.nin == 2 else unary
    decomposition(getattr(math, name), choices="scalars")(logarithm if name == "log" else decompose)


def _register_rounding(function: Callable[[Any], int]) -> None:
    @decomposition(function, choices="scalars")
    def rounded(b: Tracer, x: Traced, /) -> Traced:
        value: Value = scalar(b, x)
        if not python_class(x) and (value.type != F64 if function is math.trunc else not is_float(value)):
            raise Unsupported("NumPy decides how this scalar is rounded")
        return int_(b, b.op(function.__name__, value) if is_float(value) else value)


@decomposition(math.hypot, choices="scalars")
def hypot(b: Tracer, first: Traced, /, *others: Traced) -> Number:
    """Python rounds this correctly, and the C library may not. One Newton step takes in what the squares have lost."""
    sides = [b.op("abs", b.cast(scalar(b, side), F64.dtype)) for side in (first, *others)]
    longest = reduce(partial(b.op, "max"), sides)
    is_tiny = b.all(b.op("lt", 0, longest), b.op("lt", longest, 1e-120))
    b.guard(b.op("not", is_tiny), *(b.op("not", b.op("lt", 1e120, side)) for side in sides))
    total, *squares = (b.op("mul", side, side) for side in sides)
    losses = [b.op("fma", side, side, b.op("neg", square)) for side, square in zip(sides, (total, *squares))]
    for square in squares:
        large, small, total = b.op("max", total, square), b.op("min", total, square), b.op("add", total, square)
        losses.append(b.op("sub", small, b.op("sub", total, large)))
    root = b.op("sqrt", total)
    residual = b.op("add", b.op("fma", b.op("neg", root), root, total), reduce(partial(b.op, "add"), losses))
    return Number(b.op("add", root, b.op("div", residual, b.op("max", b.op("add", root, root), 1e-200))))


@decomposition(math.dist)
def distance(b: Tracer, p: Traced, q: Traced, /) -> Number:
    if not all(type(as_plain(point)) in (tuple, list) for point in (p, q)):
        raise Unsupported("the number of coordinates is not part of the points' types")
    points = [[b.cast(scalar(b, x), F64.dtype) for x in as_plain(point)] for point in (p, q)]
    if not 0 < len(points[0]) == len(points[1]):
        raise Unsupported("the points differ in their number of coordinates")
    return hypot(b, *(Number(b.op("sub", first, second)) for first, second in zip(*points)))


@decomposition(math.factorial)
def factorial(b: Tracer, n: Traced, /) -> Number:
    b.guard(b.op("index::within", count := as_index(b, n), FACTORIALS_THAT_FIT))
    (product,) = b.fold_over(1, b.add(count, 1), [b.index(1)], lambda factor, so_far: [b.op("mul", so_far, factor)])
    return Number(product)


@decomposition(math.lgamma, choices="scalars")
def lgamma(b: Tracer, x: Traced, /) -> Number:
    """Python has its own Lanczos approximation, whose last bits are not the C library's."""
    z = b.cast(scalar(b, x), F64.dtype)
    b.guard(b.op("lt", 1e-20, z), b.op("lt", z, 1e300))
    if b.is_for_gradient:  # the formula's own derivative is wrong where its pieces meet
        return Number(b.op("lgamma", z))

    def polynomial(coefficients: Sequence[float]) -> Value:
        zero = b.constant(0, F64.dtype)
        rising = reduce(lambda total, c: b.op("add", b.op("mul", total, small), c), coefficients[::-1], zero)
        falling = reduce(lambda total, c: b.op("add", b.op("div", total, large), c), coefficients, zero)
        return b.select(b.op("lt", z, 5), rising, falling)

    small, large = b.op("min", z, 5), b.op("max", z, 5)
    series = b.op("sub", b.op("log", b.op("div", polynomial(LANCZOS_TOP), polynomial(LANCZOS_BOTTOM))), LANCZOS_G)
    growth = b.op("sub", b.op("log", b.op("sub", b.op("add", z, LANCZOS_G), 0.5)), 1)
    result = b.op("add", series, b.op("mul", b.op("sub", z, 0.5), growth))
    return Number(b.select(b.op("or", b.op("eq", z, 1), b.op("eq", z, 2)), 0, result))


for _name in (*SAME_NAME, *RENAMED):
    _register(_name)
for _function in (math.floor, math.ceil, math.trunc):
    _register_rounding(_function)
