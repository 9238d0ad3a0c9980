"""Pointwise functions that are not single ufuncs: choices, clamps, rounding and comparisons with a tolerance."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import B8
from nbcompiler.library.declare import decomposition
from nbcompiler.library.formulas import fixed, formula, require, require_same_shape
from nbcompiler.library.numpy.arguments import native_dtype, rank
from nbcompiler.library.numpy.broadcast import converted, operand_types, pointwise
from nbcompiler.library.numpy.element_math import is_float, or_second
from nbcompiler.library.numpy.halves import is_half
from nbcompiler.library.numpy.taking import nonzero
from nbcompiler.library.numpy.ufuncs import apply_ufunc, common_dtype
from nbcompiler.library.tracing.queries import constant, known, python_class
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type


@decomposition(np.where)
def where(b: Tracer, condition: Traced, x: Traced = ..., y: Traced = ..., /) -> Traced:
    if x is ...:
        return nonzero(b, condition)
    dtype = common_dtype([x, y])
    operands = converted(b, condition, B8.dtype), converted(b, x, dtype), converted(b, y, dtype)
    return pointwise(b, b.select, *operands, keep_array=True)


@decomposition(np.clip, takes_out=True)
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

    def extreme(name: str, x: Value, y: Value) -> Value:
        return or_second(b, b.op(name, x, y), x, y)

    if (rank(a_min) or rank(a_max)) and not is_half(operands[0]):
        return pointwise(b, lambda x, low, high: extreme("min", extreme("max", x, low), high), *operands)
    return pointwise(b, lambda x, low, high: extreme("min", high, extreme("max", low, x)), *operands)  # a tie keeps x


@decomposition("clip", takes_out=True)
def clip_method(b: Tracer, a: Traced, min: Traced = None, max: Traced = None) -> Value:
    return clip(b, a, min, max)


@decomposition(np.round, np.around, "round", takes_out=True)
def round_(b: Tracer, a: Traced, decimals: Traced = 0) -> Value:
    digits = constant(decimals, "the number of decimals")
    if (
        not isinstance(a, Value)
        or not is_float(a)
        or type(digits) is not int
        or abs(digits) > (4 if is_half(a) else 15)
    ):
        raise Unsupported("only floats are rounded natively")
    if digits and rank(a) and not array_type(a).in_c_order:
        raise Unsupported("the layout of the result depends on the strides")
    scale, (there, back) = 10.0 ** abs(digits), ("mul", "div") if digits >= 0 else ("div", "mul")
    return pointwise(b, lambda x: b.op(back, b.op("rint", b.op(there, x, scale)), scale), a)


def _floats(x: Any) -> Any:
    if x.dtype.kind != "f":
        raise NotImplementedError("only floats are covered natively")
    return x


@formula(np.divmod)
def divmod_(x1: Any, x2: Any, /) -> Any:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


@formula(np.modf)
def modf(x: Any, /) -> Any:
    whole = np.trunc(_floats(x))
    return np.copysign(np.where(np.isinf(x), 0, x - whole), x), whole


@formula(np.fix)
def fix(x: Any) -> Any:
    return np.trunc(_floats(x))


@formula(np.sinc)
def sinc(x: Any) -> Any:
    angle = np.pi * x
    angle = np.where(angle == 0, np.finfo(angle.dtype).eps, angle)
    return np.sin(angle) / angle


def _real(x: Any) -> Any:
    if np.result_type(x).kind == "c":
        raise TypeError("a complex infinity has no sign")
    return x


@formula(np.isposinf)
def isposinf(x: Any) -> Any:
    return np.equal(_real(x), np.inf)


@formula(np.isneginf)
def isneginf(x: Any) -> Any:
    return np.equal(_real(x), -np.inf)


@formula(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    result, limits = np.array(_floats(x)), np.finfo(x.dtype)
    np.copyto(result, nan, where=np.isnan(x))
    np.copyto(result, limits.max if posinf is None else posinf, where=x == np.inf)
    np.copyto(result, limits.min if neginf is None else neginf, where=x == -np.inf)
    return result if x.ndim else result[()]


@formula(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if not isinstance(condlist, (list, tuple)) or not condlist or any(test.dtype != bool for test in condlist):
        raise TypeError("the conditions must be a list of masks")
    dtype = np.result_type(*choicelist, default)
    result = np.asarray(default, dtype)
    for test, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = np.where(test, np.asarray(choice, dtype), result)
    return result.copy()


@decomposition(np.result_type)
def result_type(b: Tracer, *arrays_and_dtypes: Traced) -> Any:
    if not arrays_and_dtypes:
        raise Unsupported("there is nothing to promote")
    return common_dtype([native_dtype(x).type(0) if isinstance(x, np.dtype | type) else x for x in arrays_and_dtypes])


@formula(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    require(np.all(np.isfinite(rtol)), np.all(np.isfinite(atol)))  # NumPy warns of any other tolerance
    b = b if np.result_type(b).kind == "c" else b * 1.0
    is_close = np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return is_close | (np.isnan(a) & np.isnan(b)) if equal_nan else is_close


@formula(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    is_close = isclose(a, b, rtol, atol, equal_nan)
    return (is_close.all() if isinstance(is_close, np.ndarray) else is_close).item()


@formula(np.array_equal)
def array_equal(a1: Any, a2: Any) -> Any:
    if a1.ndim != a2.ndim:
        return False
    require_same_shape(a1, a2)
    return (a1 == a2).all().item()


@formula(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    z = np.asarray(z)
    radians = np.arctan2(z.imag, z.real) if z.dtype.kind == "c" else np.arctan2(0, z)
    return radians * (180 / np.pi) if fixed(deg) else radians
