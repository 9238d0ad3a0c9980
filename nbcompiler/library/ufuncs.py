"""Pointwise functions. NumPy itself chooses the dtypes, and a table row says what happens to one element."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import B8, I64
from nbcompiler.library import arithmetic
from nbcompiler.library.arithmetic import is_float, is_nan, truth
from nbcompiler.library.broadcast import (
    DType,
    agreed,
    array_argument,
    assign,
    converted,
    native_dtype,
    operand_types,
    pointwise,
    rank,
)
from nbcompiler.library.numbers import TESTS
from nbcompiler.library.registry import implements, method
from nbcompiler.library.traced import Traced, Tracer, Unsupported, constant, is_array, known, python_class
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.python import COMPARISONS
from nbcompiler.ops.scalars import C_MATH, VECTOR_MATH

Element = Callable[..., Value]


def _row(name: str, direction: int = 1) -> Element:
    return lambda b, *operands: b.op(name, *operands[::direction])


def _logical(name: str) -> Element:
    return lambda b, *operands: b.op(name, *(truth(b, x) for x in operands))


def _rounding(name: str) -> Element:
    return lambda b, x: b.op(name, x) if is_float(x) else x


def _floats_only(name: str) -> Element:
    def compute(b: Tracer, *operands: Value) -> Value:
        if not is_float(operands[0]):
            raise Unsupported(f"np.{name} on integers has no native form")
        return b.op(name, *operands) if name != "reciprocal" else b.op("div", 1, *operands)

    return compute


def _ignoring_nan(name: str) -> Element:
    return lambda b, x, y: b.select(is_nan(b, x), y, b.select(is_nan(b, y), x, b.op(name, x, y)))


def _scaled(top: float, bottom: float) -> Element:
    return lambda b, x: b.op("mul", x, b.op("div", b.constant(top, dtype_of(x)), bottom))


def _sign(b: Tracer, x: Value) -> Value:
    zero, one = (b.constant(number, dtype_of(x)) for number in (0, 1))
    rest = b.select(b.op("lt", x, 0), b.op("neg", one), b.select(is_nan(b, x), x, zero))
    return b.select(b.op("lt", 0, x), one, rest)


COMPARING = {getattr(np, str(op.ufunc)): _row(*TESTS[op.name]) for op in COMPARISONS.values()}

ELEMENTS: dict[np.ufunc, Element] = {
    **COMPARING,
    **{f: _floats_only(f.__name__) for f in (*VECTOR_MATH, *C_MATH, np.sqrt, np.rint, np.copysign, np.reciprocal)},
    **{f: _rounding(f.__name__) for f in (np.floor, np.ceil, np.trunc)},
    np.add: _row("add"),
    np.subtract: _row("sub"),
    np.multiply: _row("mul"),
    np.divide: _row("div"),
    np.floor_divide: arithmetic.floor_divide,
    np.remainder: arithmetic.remainder,
    np.power: lambda b, x, y: (arithmetic.float_power if is_float(x) else arithmetic.integer_power)(b, x, y),
    np.square: lambda b, x: b.op("mul", x, x),
    np.negative: _row("neg"),
    np.positive: lambda b, x: x,
    np.absolute: arithmetic.absolute,
    np.fabs: arithmetic.absolute,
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
    np.isinf: arithmetic.is_infinite,
    np.isfinite: arithmetic.is_finite,
    **dict.fromkeys((np.radians, np.deg2rad), _scaled(math.pi, 180)),
    **dict.fromkeys((np.degrees, np.rad2deg), _scaled(180, math.pi)),
}


def _loop_dtypes(ufunc: np.ufunc, operands: Sequence[Traced], out: DType | None) -> list[DType]:
    def resolve(types: Sequence[Any]) -> tuple[DType, ...]:
        integers = [type_ for type_ in types if isinstance(type_, np.dtype) and type_.kind in "iu"]
        if ufunc in COMPARING and integers and any(type_ is int for type_ in types):
            # NumPy compares with any Python int by value, so the int must not be squeezed into the dtype.
            limits, numbers = np.iinfo(integers[0]), [known(x) for x in operands if python_class(x) is int]
            fits = all(type(n) is int and limits.min <= n <= limits.max for n in numbers) and numbers
            return (integers[0] if fits or limits.max >= 2**63 else I64.dtype,) * 2
        try:
            *inputs, _ = map(native_dtype, ufunc.resolve_dtypes((*types, out)))
        except (TypeError, ValueError) as error:
            raise Unsupported(f"NumPy refuses these dtypes ({error})") from None
        if len(set(inputs)) > 1:
            raise Unsupported(f"np.{ufunc.__name__} on {inputs[0]} and {inputs[1]} has no native form")
        return tuple(inputs)

    return list(agreed([resolve(types) for types in itertools.product(*map(operand_types, operands))]))


def apply_ufunc(b: Tracer, ufunc: np.ufunc, *operands: Traced, out: Traced = None) -> Value:
    dtypes = _loop_dtypes(ufunc, operands, None if out is None else dtype_of(array_argument(out)))
    values = [converted(b, x, dtype) for x, dtype in zip(operands, dtypes)]
    if ufunc is np.power and dtypes[0].kind == "i":
        b.guard(holds_everywhere(b, lambda exponent: b.op("le", 0, exponent), values[1]))
    if ufunc is np.power and dtypes[0].kind == "f" and rank(values[0]) and values[1].constant == 0.5:
        ufunc, values = np.sqrt, values[:1]  # as NumPy does, though the two differ on -0 and -inf
    result = pointwise(b, lambda *items: ELEMENTS[ufunc](b, *items), *values)
    if out is None:
        return result
    if rank(result) > rank(out):
        raise Unsupported("the result has more axes than the array that takes it")
    assign(b, out, converted(b, result, dtype_of(out)))
    return array_argument(out)


def holds_everywhere(b: Tracer, test: Callable[[Value], Value], x: Value) -> Value:
    return b.reduce("min", b.shape(x), lambda indices: test(b.load(x, indices))) if is_array(x) else test(x)


def _register(ufunc: np.ufunc) -> None:
    def unary(b: Tracer, x: Traced, /, out: Traced = None) -> Value:
        return apply_ufunc(b, ufunc, x, out=out)

    def binary(b: Tracer, x1: Traced, x2: Traced, /, out: Traced = None) -> Value:
        return apply_ufunc(b, ufunc, x1, x2, out=out)

    decompose: Callable[..., Value] = unary if ufunc.nin == 1 else binary
    implements(ufunc, choices="scalars")(decompose)


for _ufunc in ELEMENTS:
    _register(_ufunc)


def common_dtype(operands: Sequence[Traced]) -> DType:
    weak: dict[Any, Any] = {int: 0, float: 0.0}
    combinations = itertools.product(*map(operand_types, operands))
    return native_dtype(agreed([np.result_type(*(weak.get(t, t) for t in types)) for types in combinations]))


@implements(np.where)
def where(b: Tracer, condition: Traced, x: Traced, y: Traced, /) -> Value:
    dtype = common_dtype([x, y])
    operands = converted(b, condition, B8.dtype), converted(b, x, dtype), converted(b, y, dtype)
    return pointwise(b, b.select, *operands, keep_array=True)


@implements(np.clip)
def clip(b: Tracer, a: Traced, a_min: Traced, a_max: Traced) -> Value:
    if python_class(a) is not None:
        a = converted(b, a, common_dtype([a]))
    (own,) = operand_types(a)[:1]
    if isinstance(own, np.dtype) and own.kind in "iu":  # NumPy drops a Python int that lies outside the dtype
        a_min = None if type(known(a_min)) is int and known(a_min) <= np.iinfo(own).min else a_min
        a_max = None if type(known(a_max)) is int and known(a_max) >= np.iinfo(own).max else a_max
    if a_min is None and a_max is None:
        return apply_ufunc(b, np.positive, a)
    if a_min is None or a_max is None:
        return apply_ufunc(b, *((np.minimum, a, a_max) if a_min is None else (np.maximum, a, a_min)))
    dtype = common_dtype([a, a_min, a_max])
    operands = [converted(b, x, dtype) for x in (a, a_min, a_max)]
    if rank(a_min) or rank(a_max):
        return pointwise(b, lambda x, low, high: b.op("min", b.op("max", x, low), high), *operands)
    return pointwise(b, lambda x, low, high: b.op("min", high, b.op("max", low, x)), *operands)  # a tie keeps x


@method("clip")
def clip_method(b: Tracer, a: Traced, min: Traced = None, max: Traced = None) -> Value:
    return clip(b, array_argument(a), min, max)


@implements(np.round, np.around)
@method("round")
def round_(b: Tracer, a: Traced, decimals: Traced = 0) -> Value:
    digits = constant(decimals, "the number of decimals")
    if not isinstance(a, Value) or not is_float(a) or type(digits) is not int or abs(digits) > 15 or rank(a) > 1:
        raise Unsupported("only floats of at most one axis are rounded natively")
    scale, (there, back) = 10.0 ** abs(digits), ("mul", "div") if digits >= 0 else ("div", "mul")
    return pointwise(b, lambda x: b.op(back, b.op("rint", b.op(there, x, scale)), scale), a)
