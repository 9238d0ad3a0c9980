"""The built-in `round`. NumPy rounds a scaled float, but Python rounds the exact value: `round(2.675, 2)` is 2.67."""

from __future__ import annotations

from nbcompiler.ir.graph import Value
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy import pointwise
from nbcompiler.library.numpy.element_math import is_float
from nbcompiler.library.python.builtins import int_, scalar
from nbcompiler.library.tracing.queries import constant, python_class
from nbcompiler.library.tracing.tracer import Number, Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of

MOST_DIGITS = 22
"""Up to here a power of ten is exactly a float."""


@decomposition(round, choices="scalars")
def round_(b: Tracer, number: Traced, ndigits: Traced = None) -> Traced:
    value, digits = scalar(b, number), constant(ndigits, "the number of digits")
    if dtype_of(value).kind == "b" and not python_class(number):
        raise Unsupported("NumPy's bools cannot be rounded")
    if digits is None:
        return int_(b, b.op("rint", value) if is_float(value) else value)
    if type(digits) is not int or not 0 <= digits <= MOST_DIGITS:
        raise Unsupported(f"only 0 to {MOST_DIGITS} digits are rounded natively")
    if python_class(number):
        return Number(_to_digits(b, value, 10.0**digits)) if is_float(value) else int_(b, value)
    return pointwise.round_(b, value, digits) if is_float(value) else value


def _to_digits(b: Tracer, x: Value, scale: float) -> Value:
    """Scaling may round a value onto a half, but never across one. On a half, what it lost decides."""
    scaled = b.op("mul", x, scale)
    size, nearest = b.op("abs", scaled), b.op("rint", scaled)
    lost = _product_error(b, x, b.constant(scale, dtype_of(x)))
    is_half = b.op("eq", b.op("abs", b.op("sub", scaled, nearest)), 0.5)
    beyond = b.select(b.op("lt", lost, 0.0), b.op("floor", scaled), b.op("ceil", scaled))
    whole = b.select(b.all(is_half, b.op("ne", lost, 0.0)), beyond, nearest)
    # From 2**52 halves are not floats, and from 2**55 the digits are too fine to change the value.
    has_halves = b.op("lt", size, 2.0**52)
    b.guard(b.op("or", has_halves, b.op("not", b.op("lt", size, 2.0**55))))
    return b.select(has_halves, b.op("div", whole, scale), x)


def _product_error(b: Tracer, x: Value, y: Value) -> Value:
    """What `x * y` loses, by Dekker's method: the products of the operands' halves are exact."""

    def halves(value: Value) -> tuple[Value, Value]:
        spread = b.op("mul", value, 2.0**27 + 1)
        high = b.op("sub", spread, b.op("sub", spread, value))
        return high, b.op("sub", value, high)

    error, parts = b.op("neg", b.op("mul", x, y)), halves(y)
    for left in halves(x):
        for right in parts:
            error = b.op("add", error, b.op("mul", left, right))
    return error
