"""Python's built-in functions on numbers."""

from __future__ import annotations

from collections.abc import Callable
from enum import EnumType
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.lattice import widen
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.types import F64, I64, NEVER, PYTHON_SCALARS, Literal, Scalar
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy.ufuncs import apply_ufunc
from nbcompiler.library.python import complexes, numbers, strings
from nbcompiler.library.python.calls_out import call_out
from nbcompiler.library.python.iteration import as_plain
from nbcompiler.library.python.objects import read_field
from nbcompiler.library.python.operators import holds, not_a_sequence, operate, truth
from nbcompiler.library.tracing.conversions import as_index, checked_cast, merge
from nbcompiler.library.tracing.queries import (
    class_of,
    constant,
    describe,
    is_array,
    is_complex,
    is_string,
    machine_value,
    python_class,
    type_of_traced,
)
from nbcompiler.library.tracing.tracer import Box, Choice, Number, Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.values.classes import class_attribute


def scalar(b: Tracer, x: Traced) -> Value:
    if is_array(x):
        raise Unsupported("a scalar is needed here, not an array")
    return machine_value(b, x)


decomposition(bool, choices="scalars")(truth)


@decomposition(int, choices="scalars")
def int_(b: Tracer, x: Traced = 0, base: Traced = ..., /) -> Traced:
    if is_string(x) or base is not ...:
        return strings.as_number(b, int, x) if base is ... else call_out(b, int, [x, base], int)
    return Number(checked_cast(b, scalar(b, as_plain(x)), I64.dtype))


@decomposition(float, choices="scalars")
def float_(b: Tracer, x: Traced = 0.0, /) -> Traced:
    if type(x) is str and x.lstrip("+-") in ("inf", "nan"):
        x = float(x)
    return strings.as_number(b, float, x) if is_string(x) else Number(b.cast(scalar(b, x), F64.dtype))


@decomposition("item", example=None)
def item(b: Tracer, x: Traced) -> Number:
    if python_class(x) or is_complex(x):
        raise Unsupported("only NumPy's real scalars give an item natively")
    value = scalar(b, x)
    cls = type(dtype_of(value).type(0).item())
    return Number(checked_cast(b, value, PYTHON_SCALARS[cls]))


@decomposition("bit_length", on=int)
def bit_length(b: Tracer, x: Traced) -> Number:
    b.guard(b.op("le", 0, rest := as_index(b, x)))
    length = b.op("min", rest, 1)
    for half in (32, 16, 8, 4, 2, 1):
        shift = b.select(b.op("lt", rest, 1 << half), b.index(0), b.index(half))
        rest, length = b.op("shr", rest, shift), b.add(length, shift)
    return Number(length)


@decomposition("bit_count", on=int)
def bit_count(b: Tracer, x: Traced) -> Number:
    """Neighbouring counts are added, in fields that double in width."""
    b.guard(b.op("le", 0, counts := as_index(b, x)))
    for width in (1, 2, 4, 8, 16, 32):
        mask = (2**64 - 1) // (2**width + 1)
        counts = b.add(b.op("and", counts, mask), b.op("and", b.op("shr", counts, width), mask))
    return Number(counts)


@decomposition(abs, choices="scalars")
def abs_(b: Tracer, x: Traced, /) -> Traced:
    if complexes.covers(x):
        return complexes.unary(b, "abs", x)
    return numbers.unary(b, "abs", x) if python_class(x) else apply_ufunc(b, np.absolute, not_a_sequence(x))


@decomposition(divmod, choices="scalars")
def divmod_(b: Tracer, x: Traced, y: Traced, /) -> Traced:
    return operate(b, "floordiv", x, y), operate(b, "mod", x, y)


@decomposition(pow, choices="scalars")
def pow_(b: Tracer, base: Traced, exp: Traced, mod: Traced = None) -> Traced:
    return operate(b, "pow", base, exp) if mod is None else call_out(b, pow, [base, exp, mod], int)


def _register_extreme(function: Callable[..., Any], beats: str) -> None:
    @decomposition(function)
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


@decomposition(isinstance, choices="split")
def isinstance_(b: Tracer, x: Traced, classes: Traced, /) -> bool:
    classes = constant(classes, "the class")
    if not all(type(cls) in (type, EnumType) for cls in (classes if type(classes) is tuple else [classes])):
        raise Unsupported("this class decides for itself what its instances are")
    return issubclass(class_of(x), classes)


@decomposition(type, choices="split")
def type_(b: Tracer, x: Traced, /) -> type:
    return class_of(x)


@decomposition(hasattr, choices="split")
def hasattr_(b: Tracer, x: Traced, name: Traced, /) -> Traced:
    if type(name) is not str or (type_of_traced(x) == Literal(x) and not python_class(x) and x is not None):
        raise Unsupported("Python must look for this attribute")
    found = class_attribute(class_of(x), name)
    if found is UNBOUND and isinstance(x, Box):
        value = UNBOUND if x.type.field(name) == NEVER else read_field(b, x.type, x.address, name)
        options = value.options if isinstance(value, Choice) else [(b.flag(True), value)]
        return merge(b, [(test, option is not UNBOUND) for test, option in options])
    if isinstance(found, property) or name in ("mT", "ptp", "itemset", "newbyteorder"):  # these may raise
        raise Unsupported("Python must look for this attribute")
    return found is not UNBOUND
