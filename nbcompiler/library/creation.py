"""New arrays: constructors, copies and casts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.literals import NUMPY_SCALARS
from nbcompiler.ir.types import B8, F64, I64
from nbcompiler.library import broadcast
from nbcompiler.library.broadcast import DType, array_argument, converted, native_dtype, operand_types, rank, stored
from nbcompiler.library.registry import implements, method
from nbcompiler.library.sequences import range_length
from nbcompiler.library.traced import Traced, Tracer, Unsupported, as_index, constant, is_array, python_class
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.builder import Indices, is_small

MOST_LISTED = 64
"""The most numbers that a list display may hold, for its array to be built natively."""


def checked_sizes(b: Tracer, shape: Traced) -> list[Value]:
    """Sizes whose product is certain not to overflow, so that NumPy's allocator gets to judge them."""
    sizes, total = broadcast.sizes_of(b, shape), b.index(1)
    for size in sizes:
        b.guard(b.op("le", 0, size), b.op("not", b.op("index::mul_overflows", total, size)))
        total = b.mul(total, b.op("max", size, 1))
    b.guard(b.op("le", total, 2**47))
    return sizes


def _order(order: Traced, ndim: int, like: Value | None = None) -> tuple[int, ...]:
    match constant(order, "the order"):
        case "C":
            return ()
        case "F":
            return tuple(reversed(range(ndim)))
        case "K" if like is not None:
            return array_type(like).order
    raise Unsupported(f"order {order!r} has no native form")


def _strong_dtype(*items: Traced) -> DType:
    """The dtype that `np.array` finds, where Python's numbers count as int64 and float64."""
    types = [broadcast.agreed([np.dtype(type_) for type_ in operand_types(item)]) for item in items]
    return native_dtype(np.result_type(*types) if types else float)


def _filled(b: Tracer, sizes: Indices, dtype: DType, order: tuple[int, ...], value: Traced) -> Value:
    if value is None or (type(value) is int and value == 0 and not is_small(sizes)):
        return b.empty(sizes, dtype, order, **({} if value is None else {"zeroed": True}))
    return broadcast.stretched(b, stored(b, value, dtype), sizes, order)


def _register(make: Callable[..., Any], make_like: Callable[..., Any], value: int | None) -> None:
    @implements(make)
    def new(b: Tracer, shape: Traced, dtype: Traced = None, order: Traced = "C") -> Value:
        sizes = checked_sizes(b, shape)
        return _filled(b, sizes, native_dtype(dtype), _order(order, len(sizes)), value)

    @implements(make_like)
    def like(b: Tracer, a: Traced, /, dtype: Traced = None, order: Traced = "K") -> Value:
        return _like(b, array_argument(a), dtype, order, value)


def _like(b: Tracer, a: Value, dtype: Traced, order: Traced, value: Traced) -> Value:
    dtype = dtype_of(a) if dtype is None else native_dtype(dtype)
    return _filled(b, b.shape(a), dtype, _order(order, rank(a), a), value)


_register(np.empty, np.empty_like, None)
_register(np.zeros, np.zeros_like, 0)
_register(np.ones, np.ones_like, 1)


@implements(np.full)
def full(b: Tracer, shape: Traced, fill_value: Traced, dtype: Traced = None, order: Traced = "C") -> Value:
    sizes, own = checked_sizes(b, shape), _strong_dtype(fill_value)
    return _filled(b, sizes, own if dtype is None else native_dtype(dtype), _order(order, len(sizes)), fill_value)


@implements(np.full_like)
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
        return x if dtype is None or dtype == dtype_of(x) else copy(b, x, dtype)
    shape, leaves = _nested(x)
    if len(leaves) > MOST_LISTED:
        raise Unsupported(f"a list of more than {MOST_LISTED} items is left to NumPy")
    dtype = _strong_dtype(*leaves) if dtype is None else dtype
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


def copy(b: Tracer, a: Value, dtype: DType, order: Traced = "K") -> Value:
    return b.map(b.shape(a), lambda indices: b.cast(b.load(a, indices), dtype), _order(order, rank(a), a))


@implements(np.array)
def array(b: Tracer, object: Traced, dtype: Traced = None) -> Value:
    dtype = None if dtype is None else native_dtype(dtype)
    return (
        copy(b, object, dtype_of(object) if dtype is None else dtype)
        if is_array(object)
        else as_array(b, object, dtype)
    )


@implements(np.asarray, np.asanyarray)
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


@implements(np.ascontiguousarray)
def ascontiguousarray(b: Tracer, a: Traced, dtype: Traced = None) -> Value:
    if not rank(a):
        raise Unsupported("an array with an axis is needed here")
    dtype = dtype_of(a) if dtype is None else native_dtype(dtype)
    return array_argument(a) if dtype == dtype_of(a) and is_c_contiguous(b, a) else copy(b, a, dtype, "C")


@implements(np.copy)
def copy_function(b: Tracer, a: Traced, order: Traced = "K") -> Value:
    return copy(b, array_argument(a), dtype_of(a), order)


@method("copy")
def copy_method(b: Tracer, a: Traced, order: Traced = "C") -> Value:
    return copy_function(b, a, order)


@method("astype")
def astype(b: Tracer, a: Traced, dtype: Traced) -> Value:
    if isinstance(a, Value) and not is_array(a):
        return b.cast(a, native_dtype(dtype))
    return copy(b, array_argument(a), native_dtype(dtype))


def _register_scalar(cls: type) -> None:
    @implements(cls, choices="scalars")
    def convert(b: Tracer, x: Traced, /) -> Value:
        if is_array(x):
            raise Unsupported("a scalar is needed here")
        is_wrapped = python_class(x) is None and np.dtype(operand_types(x)[0]).kind != "f"
        return (converted if is_wrapped else stored)(b, x, np.dtype(cls))


for _cls in NUMPY_SCALARS:
    _register_scalar(_cls)


@implements(np.arange)
def arange(b: Tracer, first: Traced, second: Traced = None, /, step: Traced = 1, *, dtype: Traced = None) -> Value:
    bounds = (0, first, step) if second is None else (first, second, step)
    if not all(python_class(bound) in (int, float) or _strong_dtype(bound) == I64.dtype for bound in bounds):
        raise Unsupported("only Python's numbers and int64 are counted natively")
    if _strong_dtype(*bounds) == I64.dtype:
        start, stop, stride = (as_index(b, bound) for bound in bounds)
        b.guard(b.op("ne", stride, 0), *(b.op("index::within", b.op("abs", v), 2**47) for v in (start, stop)))
        result = I64.dtype if dtype is None else native_dtype(dtype)
        if result.kind != "f" and result != I64.dtype:
            stored(b, start, result), stored(b, b.op("add", start, stride), result)
        b.guard(*(b.op("le", b.op("abs", v), 2**23) for v in (start, stop, stride) if result.itemsize == 4))
        if result.kind != "b":
            count = range_length(b, start, stop, stride)
            return b.map([count], lambda at: b.cast(b.add(b.mul(at[0], stride), start), result))
    if dtype is not None:
        raise Unsupported("this dtype is left to NumPy")
    start, stop, stride = (converted(b, bound, F64.dtype) for bound in bounds)
    length, second = b.op("ceil", b.op("div", b.op("sub", stop, start), stride)), b.op("add", start, stride)
    b.guard(b.op("le", 1, length), b.op("lt", length, 2.0**47), b.op("lt", b.op("abs", stop), 2.0**53))

    def at(indices: Indices) -> Value:
        later = b.op("add", start, b.op("mul", b.cast(indices[0], F64.dtype), b.op("sub", second, start)))
        return b.select(b.op("eq", indices[0], 0), start, b.select(b.op("eq", indices[0], 1), second, later))

    return b.map([b.cast(length, I64.dtype)], at)


@implements(np.linspace)
def linspace(b: Tracer, start: Traced, stop: Traced, num: Traced = 50, endpoint: Traced = True) -> Value:
    if is_array(start) or is_array(stop) or any(_strong_dtype(x).itemsize != 8 for x in (start, stop)):
        raise Unsupported("only bounds of 64 bits are spaced natively")
    (count,), is_closed = checked_sizes(b, [num]), bool(constant(endpoint, "endpoint"))
    first, last = converted(b, start, F64.dtype), converted(b, stop, F64.dtype)
    gaps = b.sub(count, int(is_closed))
    step = b.op("div", b.op("sub", last, first), b.cast(gaps, F64.dtype))
    b.guard(b.op("lt", 0, gaps), b.op("ne", step, 0))

    def at(indices: Indices) -> Value:
        value = b.op("add", b.op("mul", b.cast(indices[0], F64.dtype), step), first)
        return b.select(b.op("eq", indices[0], gaps), last, value)

    return b.map([count], at)


@implements(np.eye)
def eye(b: Tracer, N: Traced, M: Traced = None, k: Traced = 0, dtype: Traced = None) -> Value:
    sizes, offset, dtype = checked_sizes(b, (N, N if M is None else M)), as_index(b, k), native_dtype(dtype)
    return b.map(sizes, lambda at: b.cast(b.op("eq", b.sub(at[1], at[0]), offset), dtype))
