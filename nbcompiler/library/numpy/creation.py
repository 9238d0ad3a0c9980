"""New arrays: constructors, copies and casts."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.literals import NUMPY_SCALARS
from nbcompiler.ir.types import B8
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy import arguments, broadcast
from nbcompiler.library.numpy.arguments import DType, array_argument, native_dtype, rank
from nbcompiler.library.numpy.broadcast import converted, operand_types, stored
from nbcompiler.library.numpy.collecting import collected, has_varying_length, strong_dtype
from nbcompiler.library.tracing.queries import constant, is_array, machine_value, python_class
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices, is_small

MOST_LISTED = 64
"""The most numbers that a list display may hold, for its array to be built natively."""


def checked_sizes(b: Tracer, shape: Traced) -> list[Value]:
    """Sizes whose product is certain not to overflow, so that NumPy's allocator gets to judge them."""
    sizes, total = arguments.sizes_of(b, shape), b.index(1)
    for size in sizes:
        b.guard(b.op("le", 0, size), b.op("not", b.op("index::mul_overflows", total, size)))
        total = b.mul(total, b.op("max", size, 1))
    b.guard(b.op("le", total, 2**36))  # an absurd array must raise MemoryError, not be fused away and run for hours
    return sizes


def _order(order: Traced, ndim: int, like: Value | None = None) -> tuple[int, ...]:
    match constant(order, "the order"):
        case "C":
            return ()
        case "F":
            return tuple(reversed(range(ndim)))
        case "K" if like is not None and not broadcast.may_repeat(array_type(like)):
            return array_type(like).order
    raise Unsupported(f"order {order!r} has no native form")


def _filled(b: Tracer, sizes: Indices, dtype: DType, order: tuple[int, ...], value: Traced) -> Value:
    if value is None or (type(value) is int and value == 0 and not is_small(sizes)):
        return b.empty(sizes, dtype, order, **({} if value is None else {"zeroed": True}))
    return broadcast.stretched(b, stored(b, value, dtype), sizes, order)


def _register(make: Callable[..., Any], make_like: Callable[..., Any], value: int | None) -> None:
    @decomposition(make)
    def new(b: Tracer, shape: Traced, dtype: Traced = None, order: Traced = "C") -> Value:
        sizes = checked_sizes(b, shape)
        return _filled(b, sizes, native_dtype(dtype), _order(order, len(sizes)), value)

    @decomposition(make_like)
    def like(b: Tracer, a: Traced, /, dtype: Traced = None, order: Traced = "K") -> Value:
        return _like(b, array_argument(a), dtype, order, value)


def _like(b: Tracer, a: Value, dtype: Traced, order: Traced, value: Traced) -> Value:
    dtype = dtype_of(a) if dtype is None else native_dtype(dtype)
    return _filled(b, b.shape(a), dtype, _order(order, rank(a), a), value)


_register(np.empty, np.empty_like, None)
_register(np.zeros, np.zeros_like, 0)
_register(np.ones, np.ones_like, 1)


@decomposition(np.ndarray)
def ndarray(b: Tracer, shape: Traced, dtype: Traced = None) -> Value:
    return b.empty(checked_sizes(b, shape), native_dtype(dtype))


@decomposition(np.full)
def full(b: Tracer, shape: Traced, fill_value: Traced, dtype: Traced = None, order: Traced = "C") -> Value:
    sizes, own = checked_sizes(b, shape), strong_dtype(fill_value)
    return _filled(b, sizes, own if dtype is None else native_dtype(dtype), _order(order, len(sizes)), fill_value)


@decomposition(np.full_like)
def full_like(b: Tracer, a: Traced, fill_value: Traced, dtype: Traced = None, order: Traced = "K") -> Value:
    operand_types(fill_value)
    return _like(b, array_argument(a), dtype, order, fill_value)


def _nested(items: Traced) -> tuple[tuple[int, ...], list[Traced]]:
    """The shape of nested lists, and their leaves."""
    if type(items) not in (tuple, list):
        return (), [items]
    parts = [_nested(item) for item in items]
    if len({shape for shape, _ in parts}) > 1:
        raise Unsupported("the lists differ in length")
    return (len(items), *(parts[0][0] if parts else ())), [leaf for _, leaves in parts for leaf in leaves]


def as_array(b: Tracer, x: Traced, dtype: DType | None = None) -> Value:
    """`x` itself if it is an array of that dtype, and otherwise a new array."""
    if is_array(x):
        return x if dtype is None or dtype == dtype_of(x) else copied(b, x, dtype)
    if has_varying_length(x):
        return collected(b, x, dtype)
    shape, leaves = _nested(x)
    if len(leaves) > MOST_LISTED:
        raise Unsupported(f"a list of more than {MOST_LISTED} items is left to NumPy")
    dtype = strong_dtype(*leaves) if dtype is None else dtype
    sizes, values = [b.index(extent) for extent in shape], [stored(b, leaf, dtype) for leaf in leaves]
    if any(map(is_array, leaves)):
        return _stacked(b, shape, values, dtype)

    def at(indices: Indices) -> Value:
        position, result = b.index(0), values[-1] if values else b.constant(0, dtype)
        for index, size in zip(indices, sizes):
            position = b.add(b.mul(position, size), index)
        for place, value in enumerate(values[:-1]):
            result = b.select(b.op("eq", position, place), value, result)
        return result

    return b.map(sizes, at)


def _stacked(b: Tracer, shape: tuple[int, ...], parts: list[Value], dtype: DType) -> Value:
    if len({rank(part) for part in parts}) > 1 or not all(map(is_array, parts)):
        raise Unsupported("the items differ in rank")
    inner = [broadcast.same_size(b, sizes) for sizes in zip(*map(b.shape, parts))]
    result = b.empty([*map(b.index, shape), *inner], dtype)
    axes = [broadcast.Axis(size, len(shape) + k) for k, size in enumerate(inner)]
    for place, part in zip(np.ndindex(shape), parts):
        broadcast.fill(b, broadcast.view(b, result, axes, [*map(b.index, (*place, *[0] * len(inner)))]), part)
    return result


def copied(b: Tracer, a: Value, dtype: DType, order: Traced = "K") -> Value:
    return b.map(b.shape(a), lambda indices: b.cast(b.load(a, indices), dtype), _order(order, rank(a), a))


@decomposition(np.array)
def array(b: Tracer, object: Traced, dtype: Traced = None, *, copy: Traced = True) -> Value:
    if constant(copy, "copy") is not True:
        raise Unsupported("NumPy decides whether to copy")
    return (
        astype(b, object, dtype_of(object) if dtype is None else dtype)
        if is_array(object)
        else asarray(b, object, dtype)
    )


@decomposition(np.asarray, np.asanyarray)
def asarray(b: Tracer, a: Traced, dtype: Traced = None) -> Value:
    return as_array(b, a, None if dtype is None else native_dtype(dtype))


def is_c_contiguous(b: Tracer, a: Value) -> bool:
    """Whether NumPy finds an array contiguous. The answer No is guarded: a slice may happen to be the whole."""
    type_, sizes = array_type(a), b.shape(a)
    if type_.packing == "dense" and type_.in_c_order:
        return True
    b.guard(*(b.op("lt", 1, sizes[axis]) for axis in type_.long_axes))
    if type_.in_c_order:
        b.guard(b.op("not", b.pure("array::is_dense", [a], B8)))
    return False


@decomposition(np.ascontiguousarray)
def ascontiguousarray(b: Tracer, a: Traced, dtype: Traced = None) -> Value:
    if not rank(a):
        raise Unsupported("an array with an axis is needed here")
    dtype = dtype_of(a) if dtype is None else native_dtype(dtype)
    return array_argument(a) if dtype == dtype_of(a) and is_c_contiguous(b, a) else copied(b, a, dtype, "C")


@decomposition(np.copy)
def copy_function(b: Tracer, a: Traced, order: Traced = "K") -> Value:
    return copied(b, array_argument(a), dtype_of(a), order)


@decomposition(copy.copy, copy.deepcopy)
def copy_of_array(b: Tracer, x: Traced, /) -> Value:
    return copy_function(b, x)


@decomposition("copy")
def copy_method(b: Tracer, a: Traced, order: Traced = "C") -> Value:
    return copy_function(b, a, order)


@decomposition("astype")
def astype(b: Tracer, a: Traced, dtype: Traced, order: Traced = "K", *, copy: Traced = True) -> Value:
    if not is_array(a):
        return b.cast(machine_value(b, a), native_dtype(dtype))
    if not constant(copy, "copy") and native_dtype(dtype) == dtype_of(a):
        if order != "K":
            raise Unsupported("NumPy decides whether to copy")
        return a
    return copied(b, a, native_dtype(dtype), order)


@decomposition(np.astype)
def astype_function(b: Tracer, x: Traced, dtype: Traced, /, *, copy: Traced = True) -> Value:
    return astype(b, array_argument(x), dtype, copy=copy)


def _register_scalar(cls: type) -> None:
    @decomposition(cls, choices="scalars")
    def convert(b: Tracer, x: Traced, /) -> Value:
        if is_array(x):
            raise Unsupported("a scalar is needed here")
        is_wrapped = python_class(x) is None and np.dtype(operand_types(x)[0]).kind != "f"
        return (converted if is_wrapped else stored)(b, x, np.dtype(cls))


for _cls in NUMPY_SCALARS:
    _register_scalar(_cls)
