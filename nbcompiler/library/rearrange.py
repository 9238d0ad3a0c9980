"""The attributes of arrays, and the functions that move elements without changing them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.library import broadcast
from nbcompiler.library.broadcast import Axis, array_argument, axes_of, one_axis, rank, replaced, view
from nbcompiler.library.creation import copy, is_c_contiguous
from nbcompiler.library.indexing import getitem
from nbcompiler.library.numbers import checked
from nbcompiler.library.registry import attribute, implements, method
from nbcompiler.library.traced import Number, Traced, Tracer, Unsupported, as_index, constant, is_array
from nbcompiler.library.ufuncs import apply_ufunc, common_dtype
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.builder import Indices, fresh_type


@implements(np.shape)
@attribute("shape")
def shape(b: Tracer, a: Traced) -> Traced:
    return tuple(map(Number, b.shape(array_argument(a))))


@implements(np.size)
@attribute("size")
def size(b: Tracer, a: Traced) -> Number:
    return Number(b.product(b.shape(array_argument(a))))


@implements(np.ndim)
@attribute("ndim")
def ndim(b: Tracer, a: Traced) -> int:
    return rank(array_argument(a))


@attribute("dtype")
def dtype(b: Tracer, a: Traced) -> Traced:
    return dtype_of(a if isinstance(a, Value) else array_argument(a))


def _permuted(b: Tracer, a: Value, axes: Sequence[int | None]) -> Value:
    sizes = b.shape(a)
    return view(b, a, [Axis(b.index(1) if axis is None else sizes[axis], axis) for axis in axes])


@implements(np.transpose)
@attribute("T")
def transpose(b: Tracer, a: Traced, axes: Traced = None) -> Value:
    order = axes_of(axes, rank(array_argument(a)))
    if len(order) != rank(a):
        raise Unsupported("the axes do not match the array")
    return _permuted(b, a, order[::-1] if axes is None else order)


@method("transpose")
def transpose_method(b: Tracer, a: Traced, *axes: Traced) -> Value:
    return transpose(b, a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes)
@method("swapaxes")
def swapaxes(b: Tracer, a: Traced, axis1: Traced, axis2: Traced, /) -> Value:
    first, second = (one_axis(axis, rank(array_argument(a))) for axis in (axis1, axis2))
    return _permuted(b, a, [{first: second, second: first}.get(axis, axis) for axis in range(rank(a))])


@implements(np.expand_dims)
def expand_dims(b: Tracer, a: Traced, axis: Traced) -> Value:
    new = one_axis(axis, rank(array_argument(a)) + 1)
    return _permuted(b, a, [*range(new), None, *range(new, rank(a))])


@implements(np.flip)
def flip(b: Tracer, m: Traced, axis: Traced = None) -> Traced:
    flipped = axes_of(axis, rank(array_argument(m)))
    return getitem(b, m, tuple(slice(None, None, -1 if k in flipped else None) for k in range(rank(m))))


def _reshaped(b: Tracer, dense: Value, sizes: Indices) -> Value:
    type_ = replace(fresh_type(sizes, dtype_of(dense)), writable=array_type(dense).writable)
    return b.pure("array::reshape", [dense, *sizes], type_)


@implements(np.reshape)
def reshape(b: Tracer, a: Traced, /, shape: Traced) -> Value:
    type_, sizes = array_type(array_argument(a)), broadcast.sizes_of(b, shape)
    total, given = b.product(b.shape(a)), b.index(1)
    unknown = [k for k, size in enumerate(sizes) if size.constant == -1][:1]
    for size in (size for k, size in enumerate(sizes) if k not in unknown):
        b.guard(b.op("le", 0, size))
        given = checked(b, "mul", given, size)
    for k in unknown:
        b.guard(b.op("lt", 0, given))
        sizes[k] = b.op("floordiv", total, given)
    b.guard(b.op("eq", b.product(sizes), total))

    long = [k for k, size in enumerate(sizes) if size.constant != 1]
    if len(long) == len(type_.long_axes) == 1:  # only axes of length 1 come and go, and a view can fuse
        return _permuted(b, a, [type_.long_axes[0] if k in long else None for k in range(len(sizes))])
    if type_.packing != "dense" or not type_.in_c_order:
        raise Unsupported("whether reshaping this array copies it depends on its strides")
    return _reshaped(b, a, sizes)


@method("reshape")
def reshape_method(b: Tracer, a: Traced, first: Traced, /, *rest: Traced) -> Value:
    return reshape(b, a, (first, *rest) if rest else first)


@method("flatten")
def flatten(b: Tracer, a: Traced) -> Value:
    return _reshaped(b, copy(b, array_argument(a), dtype_of(a), "C"), [b.product(b.shape(a))])


@implements(np.ravel)
@method("ravel")
def ravel(b: Tracer, a: Traced) -> Value:
    return reshape(b, a, -1) if is_c_contiguous(b, array_argument(a)) else flatten(b, a)


@implements(np.roll)
def roll(b: Tracer, a: Traced, shift: Traced, axis: Traced = None) -> Value:
    sizes = b.shape(array_argument(a))
    shifts = shift if type(shift) is tuple else (shift,)
    axes = axes_of(axis, rank(a))
    if (axis is None and rank(a) != 1) or len(shifts) != len(axes):
        raise Unsupported("a roll needs one axis for each shift")
    offsets = {}
    for k, amount in zip(axes, shifts):
        offset = as_index(b, amount)
        if offset.is_constant and abs(int(offset.constant)) == 1:
            offsets[k] = offset
        else:  # the shorter way round, so that the edges stay thin
            offset = b.op("mod", offset, sizes[k])
            offsets[k] = b.select(b.op("lt", b.op("shr", sizes[k], 1), offset), b.sub(offset, sizes[k]), offset)

    def at(indices: Indices) -> Value:
        moved = (
            b.op("index::wrap", b.sub(i, offsets[k]), sizes[k]) if k in offsets else i for k, i in enumerate(indices)
        )
        return b.load(a, list(moved))

    return b.map(sizes, at, array_type(a).order)


@implements(np.diff)
def diff(b: Tracer, a: Traced, n: Traced = 1, axis: Traced = -1) -> Value:
    along, times = one_axis(axis, rank(array_argument(a))), constant(n, "n")
    if type(times) is not int or not 0 <= times <= 8:
        raise Unsupported("only low orders of difference are native")
    for _ in range(times):
        later, earlier = (getitem(b, a, (*[slice(None)] * along, part)) for part in (slice(1, None), slice(-1)))
        a = apply_ufunc(b, np.not_equal if dtype_of(a).kind == "b" else np.subtract, later, earlier)
    return array_argument(a)


def _parts(arrays: Traced) -> list[Value]:
    if type(arrays) not in (tuple, list) or not all(map(is_array, arrays)) or len(set(map(rank, arrays))) != 1:
        raise Unsupported("only a display of arrays of one rank is joined natively")
    if not all(array_type(part).in_c_order for part in arrays):
        raise Unsupported("only arrays in C order are joined natively")
    return list(arrays)


@implements(np.concatenate)
def concatenate(b: Tracer, arrays: Traced, /, axis: Traced = 0) -> Value:
    parts = _parts(arrays)
    along, dtype, offsets = one_axis(axis, rank(parts[0])), common_dtype(parts), [b.index(0)]
    for part in parts:
        offsets.append(b.add(offsets[-1], b.shape(part)[along]))
    columns = enumerate(zip(*map(b.shape, parts)))
    result = b.empty([offsets[-1] if k == along else broadcast.same_size(b, own) for k, own in columns], dtype)
    for part, offset in zip(parts, offsets):
        axes = [Axis(size, k) for k, size in enumerate(b.shape(part))]
        starts = replaced([b.index(0)] * len(axes), along, offset)
        broadcast.fill(b, view(b, result, axes, starts), broadcast.converted(b, part, dtype))
    return result


@implements(np.stack)
def stack(b: Tracer, arrays: Traced, axis: Traced = 0) -> Value:
    return concatenate(b, [expand_dims(b, part, axis) for part in _parts(arrays)], axis)
