"""Pointwise functions. NumPy itself chooses the dtypes, and a table row says what happens to one element."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import B8, I64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numerics.inner_loops import elementwise
from nbcompiler.library.numpy import element_math
from nbcompiler.library.numpy.arguments import DType, array_argument, native_dtype, rank
from nbcompiler.library.numpy.broadcast import (
    agreed,
    assign,
    converted,
    holds_everywhere,
    operand_types,
    pointwise,
    stretched,
)
from nbcompiler.library.numpy.creation import as_array
from nbcompiler.library.numpy.element_math import is_float, is_nan, truth
from nbcompiler.library.numpy.halves import ROOTS_FOR_ANY_SCALAR, is_half, on_halves
from nbcompiler.library.python.numbers import TESTS
from nbcompiler.library.tracing.queries import is_array, known, python_class
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.complex_math import whole_power
from nbcompiler.ops.pairs import has_parts
from nbcompiler.ops.python import COMPARISONS
from nbcompiler.ops.scalars import C_MATH, VECTOR_MATH

Element = Callable[..., Value]
WHOLE_POWERS = range(3, 9)
COMPLEX_IN_NUMPY = {f for f in (*VECTOR_MATH, np.sqrt) if "D->D" in f.types} - {np.exp}
"""On complex numbers these call NumPy's inner loops, which know all the special values and branch cuts."""


def _row(name: str, direction: int = 1) -> Element:
    return lambda b, *operands: b.op(name, *operands[::direction])


def _logical(name: str) -> Element:
    return lambda b, *operands: b.op(name, *(truth(b, x) for x in operands))


def _rounding(name: str) -> Element:
    return lambda b, x: b.op(name, x) if is_float(x) else x


def floats_only(name: str) -> Element:
    def compute(b: Tracer, *operands: Value) -> Value:
        if dtype_of(operands[0]).kind not in ("fc" if name == "exp" else "f"):
            raise Unsupported(f"np.{name} on {dtype_of(operands[0])} has no native form")
        return b.op(name, *operands) if name != "reciprocal" else b.op("div", 1, *operands)

    return compute


def _ignoring_nan(name: str) -> Element:
    return lambda b, x, y: b.select(is_nan(b, x), y, b.select(is_nan(b, y), x, b.op(name, x, y)))


def _scaled(top: float, bottom: float) -> Element:
    return lambda b, x: b.op("mul", x, b.op("div", b.constant(top, dtype_of(x)), bottom))


def _power(b: Tracer, x: Value, y: Value) -> Value:
    if not has_parts(x.type):
        return (element_math.float_power if is_float(x) else element_math.integer_power)(b, x, y)
    real, imaginary = (part.constant for part in b.parts(y))
    if imaginary != 0 or real not in WHOLE_POWERS:
        raise Unsupported("only small whole powers of complex numbers are native")
    return whole_power(b, x, int(real))


def _sign(b: Tracer, x: Value) -> Value:
    zero, one = (b.constant(number, dtype_of(x)) for number in (0, 1))
    rest = b.select(b.op("lt", x, 0), b.op("neg", one), b.select(is_nan(b, x), x, zero))
    return b.select(b.op("lt", 0, x), one, rest)


COMPARING = {getattr(np, str(op.ufunc)): _row(*TESTS[op.name]) for op in COMPARISONS.values()}

ELEMENTS: dict[np.ufunc, Element] = {
    **COMPARING,
    **{f: floats_only(f.__name__) for f in (*VECTOR_MATH, *C_MATH, np.sqrt, np.rint, np.copysign, np.reciprocal)},
    **{f: _rounding(f.__name__) for f in (np.floor, np.ceil, np.trunc)},
    np.add: _row("add"),
    np.subtract: _row("sub"),
    np.multiply: _row("mul"),
    np.divide: _row("div"),
    np.floor_divide: element_math.floor_divide,
    np.remainder: element_math.remainder,
    np.power: _power,
    np.float_power: element_math.float_power,
    np.fmod: element_math.truncated_remainder,
    np.gcd: element_math.greatest_divisor,
    np.lcm: element_math.least_multiple,
    np.bitwise_count: element_math.count_bits,
    np.logaddexp: lambda b, x, y: element_math.log_of_sum(b, x, y, "exp", 1.0),
    np.logaddexp2: lambda b, x, y: element_math.log_of_sum(b, x, y, "exp2", math.log2(math.e)),
    np.heaviside: lambda b, x, y: b.select(b.op("eq", x, 0), y, b.op("max", _sign(b, x), 0)),
    np.signbit: lambda b, x: b.op("lt", b.op("copysign", 1, x), 0),
    np.conjugate: element_math.conjugate,
    np.square: lambda b, x: b.op("mul", x, x),
    np.negative: _row("neg"),
    np.positive: lambda b, x: x,
    np.absolute: element_math.absolute,
    np.fabs: element_math.absolute,
    np.sign: _sign,
    np.minimum: _row("min"),
    np.maximum: _row("max"),
    np.fmin: _ignoring_nan("min"),
    np.fmax: _ignoring_nan("max"),
    np.bitwise_and: _row("and"),
    np.bitwise_or: _row("or"),
    np.bitwise_xor: _row("xor"),
    np.invert: _row("not"),
    np.left_shift: _row("shl"),
    np.right_shift: _row("shr"),
    np.logical_and: _logical("and"),
    np.logical_or: _logical("or"),
    np.logical_xor: _logical("xor"),
    np.logical_not: _logical("not"),
    np.isnan: is_nan,
    np.isinf: element_math.is_infinite,
    np.isfinite: element_math.is_finite,
    **dict.fromkeys((np.radians, np.deg2rad), _scaled(math.pi, 180)),
    **dict.fromkeys((np.degrees, np.rad2deg), _scaled(180, math.pi)),
}


def element_of(b: Tracer, ufunc: np.ufunc, *operands: Value) -> Value:
    return on_halves(b, ufunc, ELEMENTS[ufunc], *operands) if is_half(operands[0]) else ELEMENTS[ufunc](b, *operands)


def loop_dtypes(
    ufunc: np.ufunc, operands: Sequence[Traced], out: DType | None = None, dtype: DType | None = None
) -> list[DType]:
    signature: Any = {} if dtype is None else {"signature": (*[None] * ufunc.nin, dtype)}

    def resolve(types: Sequence[Any]) -> tuple[DType, ...]:
        integers = [type_ for type_ in types if isinstance(type_, np.dtype) and type_.kind in "iu"]
        if ufunc in COMPARING and integers and any(type_ is int for type_ in types) and dtype is None:
            # NumPy compares with any Python int by value, so the int must not be squeezed into the dtype.
            limits, numbers = np.iinfo(integers[0]), [known(x) for x in operands if python_class(x) is int]
            fits = all(type(n) is int and limits.min <= n <= limits.max for n in numbers) and numbers
            return (integers[0] if fits or limits.max >= 2**63 else I64.dtype,) * 2
        try:
            inputs = [*map(native_dtype, ufunc.resolve_dtypes((*types, *[out] * ufunc.nout), **signature))][: ufunc.nin]
        except (TypeError, ValueError) as error:
            raise Unsupported(f"NumPy refuses these dtypes ({error})") from None
        if len(set(inputs)) > 1:
            raise Unsupported(f"np.{ufunc.__name__} on {inputs[0]} and {inputs[1]} has no native form")
        return tuple(inputs)

    return list(agreed([resolve(types) for types in itertools.product(*map(operand_types, operands))]))


def apply_ufunc(
    b: Tracer, ufunc: np.ufunc, *operands: Traced, out: Traced = None, where: Traced = True, dtype: Traced = None
) -> Value:
    operands = tuple(as_array(b, x) if type(x) in (tuple, list) else x for x in operands)
    wanted = None if out is None else dtype_of(array_argument(out)), None if dtype is None else native_dtype(dtype)
    dtypes = loop_dtypes(ufunc, operands, *wanted)
    values = [converted(b, x, dtype) for x, dtype in zip(operands, dtypes)]
    if ufunc in (np.multiply, np.square, np.absolute) and dtypes[0] == np.complex64:
        if any(is_array(x) and array_type(x).packing == "strided" for x in operands):
            raise Unsupported("how NumPy rounds this depends on the sign of a stride")
    if dtypes[0].kind == "c" and b.device == "cpu" and ufunc in COMPLEX_IN_NUMPY:
        return _finish(b, elementwise(b, f"numpy.{ufunc.__name__}", values, dtypes[:1])[0], out, where)
    if ufunc is np.power and dtypes[0].kind == "i":
        b.guard(holds_everywhere(b, lambda exponent: b.op("le", 0, exponent), values[1]))
    if ufunc is np.power and dtypes[0].kind == "f" and rank(values[0]) and not rank(values[1]):
        if is_half(values[0]) and python_class(operands[1]) is not float:
            if ROOTS_FOR_ANY_SCALAR:
                b.guard(b.op("ne", b.cast(values[1], np.dtype(np.float32)), 0.5))
            return _finish(b, pointwise(b, partial(element_of, b, ufunc), *values), out, where)
        if not values[1].is_constant:  # NumPy takes a root for 0.5, and the two differ on -0 and -inf
            return _finish(b, pointwise(b, partial(_power_or_root, b), *values), out, where)
        ufunc, values = (np.sqrt, values[:1]) if values[1].constant == 0.5 else (ufunc, values)
    return _finish(b, pointwise(b, partial(element_of, b, ufunc), *values), out, where)


def _power_or_root(b: Tracer, x: Value, exponent: Value) -> Value:
    return b.at_a_point(b.op("eq", exponent, 0.5), b.op("sqrt", x), b.op("power", x, exponent))


def _finish(b: Tracer, result: Value, out: Traced, where: Traced) -> Value:
    if out is None and where is True:
        return result
    result = converted(b, result, dtype_of(target := array_argument(out)))
    if where is not True:
        result = pointwise(b, b.select, mask_argument(b, where), result, out)
    if rank(result) > rank(out):
        raise Unsupported("the result has more axes than the array that takes it")
    if out is b.disposable:
        return stretched(b, result, b.shape(target), array_type(target).order)
    assign(b, target, result)
    return target


def mask_argument(b: Tracer, where: Traced) -> Value:
    if operand_types(where) != [B8.dtype]:
        raise Unsupported("a mask must hold bools")
    return converted(b, where, B8.dtype)


def declare_ufunc(ufunc: np.ufunc, kind: str | None = None) -> None:
    """For a row of `ELEMENTS`."""

    def unary(b: Tracer, x: Traced, /, out: Traced = None, *, where: Traced = True, dtype: Traced = None) -> Value:
        return apply_ufunc(b, ufunc, x, out=out, where=where, dtype=dtype)

    def binary(
        b: Tracer, x1: Traced, x2: Traced, /, out: Traced = None, *, where: Traced = True, dtype: Traced = None
    ) -> Value:
        if ufunc is np.power and is_half(x1) and python_class(x2) is float and dtype is None:
            x2 = converted(b, x2, dtype_of(x1))  # of halves, only the operator `**` takes a root for 0.5
        return apply_ufunc(b, ufunc, x1, x2, out=out, where=where, dtype=dtype)

    decompose: Callable[..., Value] = unary if ufunc.nin == 1 else binary
    decomposition(ufunc, choices="scalars", kind=kind)(decompose)


for _ufunc in ELEMENTS:
    declare_ufunc(_ufunc)


def common_dtype(operands: Sequence[Traced]) -> DType:
    weak: dict[Any, Any] = {int: 0, float: 0.0, complex: 0j}
    combinations = itertools.product(*map(operand_types, operands))
    return native_dtype(agreed([np.result_type(*(weak.get(t, t) for t in types)) for types in combinations]))
