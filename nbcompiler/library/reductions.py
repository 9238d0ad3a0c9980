"""Sums, extremes, means and scans along any axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import B8, F64, I64
from nbcompiler.library.broadcast import DType, axes_of, converted, native_dtype, one_axis, pointwise, rank, replaced
from nbcompiler.library.rearrange import ravel
from nbcompiler.library.registry import implements, method
from nbcompiler.library.traced import Traced, Tracer, Unsupported, as_index, constant, describe, is_array
from nbcompiler.library.ufuncs import apply_ufunc
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.builder import Indices, is_small


def _array(a: Traced) -> Value:
    if not is_array(a) or not rank(a):
        raise Unsupported(f"an array with an axis is needed here, not {describe(a)}")
    return a


def reduce_axes(b: Tracer, op: str, a: Value, axis: Traced, keepdims: Traced) -> Value:
    type_, sizes = array_type(a), b.shape(a)
    if type(axis) is list:
        raise Unsupported("the axes must be a tuple")
    axes, keep = axes_of(axis, type_.rank), bool(constant(keepdims, "keepdims"))
    reduced = [k for k in type_.order if k in axes]
    shown = [k for k in range(type_.rank) if keep or k not in axes]
    if op not in ("add", "mul") and (type_.dtype.kind != "b" or op.startswith("arg")):
        b.guard(*(b.op("lt", 0, sizes[k]) for k in reduced))

    def at(indices: Indices) -> Value:
        def load(inner: Indices) -> Value:
            place = dict(zip(shown, indices)) | dict(zip(reduced, inner))
            return b.load(a, [place[k] for k in range(type_.rank)])

        return b.reduce(op, [sizes[k] for k in reduced], load)

    if not shown:
        return at([])
    is_along_rows = not type_.long_axes or type_.long_axes[-1] in axes
    sweep = {} if is_along_rows or op.startswith("arg") or is_small([sizes[k] for k in reduced]) else {"sweep": True}
    order = tuple(shown.index(k) for k in type_.order if k in shown)
    return b.map([b.index(1) if k in axes else sizes[k] for k in shown], at, () if op[:3] == "arg" else order, **sweep)


def _total_dtype(a: Value, dtype: Traced) -> DType:
    """Small integers are summed in 64 bits."""
    return np.zeros(0, dtype_of(a)).sum().dtype if dtype is None else native_dtype(dtype)


def _register(name: str, *functions: Callable[..., Any]) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    return lambda decompose: implements(*functions)(method(name)(decompose))


def _register_total(op: str, function: Callable[..., Any], running: Callable[..., Any]) -> None:
    @_register(function.__name__, function)
    def total(b: Tracer, a: Traced, axis: Traced = None, dtype: Traced = None, *, keepdims: Traced = False) -> Value:
        return reduce_axes(b, op, converted(b, a, _total_dtype(_array(a), dtype)), axis, keepdims)

    @_register(running.__name__, running)
    def scan(b: Tracer, a: Traced, axis: Traced = None, dtype: Traced = None) -> Value:
        a, dtype = _array(a), _total_dtype(_array(a), dtype)
        if axis is None and rank(a) > 1:
            a = ravel(b, a)
        return _scan(b, op, converted(b, a, dtype), one_axis(0 if axis is None else axis, rank(a)))


def _scan(b: Tracer, op: str, a: Value, along: int) -> Value:
    type_, sizes = array_type(a), b.shape(a)
    result = b.empty(sizes, type_.dtype, type_.order)
    neutral = b.constant(
        1 if op == "mul" else -0.0, type_.dtype
    )  # unlike 0.0, -0.0 changes nothing that it is added to

    def lines(indices: Indices, axes: list[int]) -> None:
        def step(i: Value, total: Value) -> list[Value]:
            place = replaced(indices, along, i)
            b.store(result, place, total := b.op(op, total, b.load(a, place)))
            return [total]

        if axes:
            b.for_each(0, sizes[axes[0]], lambda i: lines(replaced(indices, axes[0], i), axes[1:]))
        else:
            b.fold_over(0, sizes[along], [neutral], step)

    lines([b.index(0)] * type_.rank, [k for k in type_.long_axes if k != along])
    return result


def _register_extreme(op: str, *functions: Callable[..., Any]) -> None:
    @_register(op, *functions)
    def extreme(b: Tracer, a: Traced, axis: Traced = None, *, keepdims: Traced = False) -> Value:
        if dtype_of(_array(a)).kind == "b":
            b.guard(*(b.op("lt", 0, size) for size in b.shape(a)))
        return reduce_axes(b, op, a, axis, keepdims)

    @_register(f"arg{op}", getattr(np, f"arg{op}"))
    def position(b: Tracer, a: Traced, axis: Traced = None, *, keepdims: Traced = False) -> Value:
        if axis is None and rank(_array(a)) > 1 and not constant(keepdims, "keepdims"):
            a = ravel(b, a)
        return reduce_axes(
            b, f"arg{op}", _array(a), one_axis(0 if axis is None and rank(a) == 1 else axis, rank(a)), keepdims
        )


def _register_test(op: str, function: Callable[..., Any]) -> None:
    @_register(function.__name__, function)
    def test(b: Tracer, a: Traced, axis: Traced = None, *, keepdims: Traced = False) -> Value:
        return reduce_axes(b, op, converted(b, _array(a), B8.dtype), axis, keepdims)


_register_total("add", np.sum, np.cumsum)
_register_total("mul", np.prod, np.cumprod)
_register_extreme("min", np.min, np.amin)
_register_extreme("max", np.max, np.amax)
_register_test("min", np.all)
_register_test("max", np.any)


def _as_floats(b: Tracer, a: Traced, dtype: Traced = None) -> Value:
    own = dtype_of(_array(a))
    dtype = native_dtype(dtype) if dtype is not None else own if own.kind == "f" else F64.dtype
    if dtype.kind != "f":
        raise Unsupported("a mean in integers is left to NumPy")
    return converted(b, a, dtype)


def _average(b: Tracer, a: Value, axis: Traced, keepdims: Traced, lost: Value | int = 0) -> Value:
    total, sizes = reduce_axes(b, "add", a, axis, keepdims), b.shape(a)
    count = b.cast(b.sub(b.product([sizes[k] for k in axes_of(axis, rank(a))]), lost), F64.dtype)
    count = b.op("max", count, 0)
    return pointwise(b, lambda x: b.cast(b.op("div", b.cast(x, F64.dtype), count), dtype_of(a)), total)


@_register("mean", np.mean)
def mean(b: Tracer, a: Traced, axis: Traced = None, dtype: Traced = None, *, keepdims: Traced = False) -> Value:
    return _average(b, _as_floats(b, a, dtype), axis, keepdims)


@_register("var", np.var)
def var(b: Tracer, a: Traced, axis: Traced = None, *, ddof: Traced = 0, keepdims: Traced = False) -> Value:
    a, lost = _as_floats(b, a), as_index(b, ddof)
    b.guard(b.op("le", 0, lost))
    deviation = apply_ufunc(b, np.subtract, a, _average(b, a, axis, keepdims=axis is not None))
    return _average(b, apply_ufunc(b, np.square, deviation), axis, keepdims, lost)


@_register("std", np.std)
def std(b: Tracer, a: Traced, axis: Traced = None, *, ddof: Traced = 0, keepdims: Traced = False) -> Value:
    return apply_ufunc(b, np.sqrt, var(b, a, axis, ddof=ddof, keepdims=keepdims))


@implements(np.linalg.norm)
def norm(b: Tracer, x: Traced, *, axis: Traced = None, keepdims: Traced = False) -> Value:
    if axis is not None and len(axes_of(axis, rank(_array(x)))) > 2:
        raise Unsupported("a norm has one axis or two")
    return apply_ufunc(b, np.sqrt, reduce_axes(b, "add", apply_ufunc(b, np.square, _as_floats(b, x)), axis, keepdims))


@implements(np.count_nonzero)
def count_nonzero(b: Tracer, a: Traced, axis: Traced = None, *, keepdims: Traced = False) -> Traced:
    if axis is None and not isinstance(np.count_nonzero([]), np.integer):
        raise Unsupported("this version of NumPy counts in Python ints")
    return reduce_axes(b, "add", converted(b, converted(b, _array(a), B8.dtype), I64.dtype), axis, keepdims)
