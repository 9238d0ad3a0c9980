"""Python's built-in functions on numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64, I64, PYTHON_SCALARS, Array, Literal, Record, Scalar, widen
from nbcompiler.library import numbers
from nbcompiler.library.arithmetic import is_float
from nbcompiler.library.operators import holds, operate, truth
from nbcompiler.library.registry import implements, method
from nbcompiler.library.traced import (
    Number,
    Traced,
    Tracer,
    Unsupported,
    checked_cast,
    constant,
    describe,
    is_array,
    machine_value,
    merge,
    python_class,
    type_of_traced,
)
from nbcompiler.library.ufuncs import apply_ufunc
from nbcompiler.ops.arrays import dtype_of


def scalar(b: Tracer, x: Traced) -> Value:
    if is_array(x):
        raise Unsupported("a scalar is needed here, not an array")
    return machine_value(b, x)


implements(bool, choices="scalars")(truth)


@implements(int, choices="scalars")
def int_(b: Tracer, x: Traced, /) -> Number:
    return Number(checked_cast(b, scalar(b, x), I64.dtype))


@implements(float, choices="scalars")
def float_(b: Tracer, x: Traced, /) -> Number:
    if type(x) is str and x.lstrip("+-") in ("inf", "nan"):
        x = float(x)
    return Number(b.cast(scalar(b, x), F64.dtype))


@method("item")
def item(b: Tracer, x: Traced) -> Number:
    if python_class(x):
        raise Unsupported("Python's numbers have no method item")
    value = scalar(b, x)
    cls = type(dtype_of(value).type(0).item())
    return Number(checked_cast(b, value, PYTHON_SCALARS[cls]))


@implements(abs, choices="scalars")
def abs_(b: Tracer, x: Traced, /) -> Traced:
    return numbers.unary(b, "abs", x) if python_class(x) else apply_ufunc(b, np.absolute, x)


@implements(round, choices="scalars")
def round_(b: Tracer, x: Traced, /) -> Number:
    value = scalar(b, x)
    if dtype_of(value).kind == "b" and not python_class(x):
        raise Unsupported("NumPy's bools cannot be rounded")
    return int_(b, b.op("rint", value) if is_float(value) else value)


@implements(divmod, choices="scalars")
def divmod_(b: Tracer, x: Traced, y: Traced, /) -> Traced:
    return operate(b, "floordiv", x, y), operate(b, "mod", x, y)


@implements(pow, choices="scalars")
def pow_(b: Tracer, base: Traced, exp: Traced) -> Traced:
    return operate(b, "pow", base, exp)


def _register_extreme(function: Callable[..., Any], beats: str) -> None:
    @implements(function)
    def extreme(b: Tracer, first: Traced, /, *others: Traced) -> Traced:
        if not others and (type(first) not in (tuple, list) or not first):
            raise Unsupported(f"{function.__name__} over {describe(first)} has no native form")
        best, *rest = (first, *others) if others else first
        for candidate in rest:
            types = {widen(type_of_traced(x)) for x in (best, candidate)}
            if types in ({Scalar(int)}, {I64}):  # equal integers are interchangeable, and range analysis knows this op
                value = b.op(function.__name__, scalar(b, best), scalar(b, candidate))
                best = Number(value) if python_class(best) else value
            else:  # the first of equals wins, and a NaN stays where it is
                best = merge(b, [(holds(b, beats, candidate, best), candidate), (b.flag(True), best)])
        return best


_register_extreme(min, "lt")
_register_extreme(max, "gt")


@implements(isinstance, choices="split")
def isinstance_(b: Tracer, x: Traced, classes: Traced, /) -> bool:
    classes = constant(classes, "the class")
    if not all(type(cls) is type for cls in (classes if type(classes) is tuple else [classes])):
        raise Unsupported("this class decides for itself what its instances are")
    match widen(type_of_traced(x)):
        case Scalar(cls=cls) | Record(cls=cls):
            return issubclass(cls, classes)
        case Array():
            return issubclass(np.ndarray, classes)
        case Literal(value=value):
            return isinstance(value, classes)
    raise Unsupported(f"the class of {describe(x)} is not known")
