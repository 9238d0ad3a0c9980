"""The functions that move elements without changing them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.library.declare import decomposition
from nbcompiler.library.formulas import axis_number, fixed, formula
from nbcompiler.library.numpy import arguments, broadcast
from nbcompiler.library.numpy.arguments import array_argument, axes_of, one_axis, rank
from nbcompiler.library.numpy.broadcast import Axis, access_of, view
from nbcompiler.library.numpy.creation import copied, is_c_contiguous
from nbcompiler.library.numpy.indexing import getitem
from nbcompiler.library.python.numbers import checked
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices, fresh_type


def permuted(b: Tracer, a: Value, axes: Sequence[int | None]) -> Value:
    sizes = b.shape(a)
    return view(b, a, [Axis(b.index(1) if axis is None else sizes[axis], axis) for axis in axes])


@decomposition(np.transpose)
@decomposition("T")
def transpose(b: Tracer, a: Traced, axes: Traced = None) -> Value:
    order = axes_of(axes, rank(array_argument(a)))
    if len(order) != rank(a):
        raise Unsupported("the axes do not match the array")
    return permuted(b, a, order[::-1] if axes is None else order)


@decomposition("transpose")
def transpose_method(b: Tracer, a: Traced, *axes: Traced) -> Value:
    return transpose(b, a, axes[0] if len(axes) == 1 else axes or None)


@decomposition(np.swapaxes, "swapaxes")
def swapaxes(b: Tracer, a: Traced, axis1: Traced, axis2: Traced, /) -> Value:
    first, second = (one_axis(axis, rank(array_argument(a))) for axis in (axis1, axis2))
    return permuted(b, a, [{first: second, second: first}.get(axis, axis) for axis in range(rank(a))])


@decomposition(np.matrix_transpose)
@decomposition("mT")
def matrix_transpose(b: Tracer, x: Traced, /) -> Value:
    return swapaxes(b, x, -1, -2)


@decomposition(np.moveaxis)
def moveaxis(b: Tracer, a: Traced, source: Traced, destination: Traced) -> Value:
    moved, places = (axes_of(axes, rank(array_argument(a))) for axes in (source, destination))
    if source is None or destination is None or len(moved) != len(places):
        raise Unsupported("each axis that moves needs one place")
    rest = (axis for axis in range(rank(a)) if axis not in moved)
    return permuted(b, a, [moved[places.index(k)] if k in places else next(rest) for k in range(rank(a))])


@decomposition(np.expand_dims)
def expand_dims(b: Tracer, a: Traced, axis: Traced) -> Value:
    if axis is None:
        raise Unsupported("an axis is needed here")
    count = rank(array_argument(a)) + (len(axis) if type(axis) in (tuple, list) else 1)
    new, old = axes_of(axis, count), iter(range(count))
    return permuted(b, a, [None if k in new else next(old) for k in range(count)])


@decomposition(np.squeeze, "squeeze")
def squeeze(b: Tracer, a: Traced, axis: Traced = None) -> Value:
    sizes, axes = b.shape(array_argument(a)), axes_of(axis, rank(a))
    if type(axis) is list:
        raise Unsupported("the axes must be a tuple")
    dropped = [k for k in axes if axis is not None or sizes[k].constant == 1]
    b.guard(*(b.op("eq" if k in dropped else "ne", sizes[k], 1) for k in axes))
    return permuted(b, a, [k for k in range(rank(a)) if k not in dropped]) if dropped else array_argument(a)


@formula(np.atleast_1d)
def atleast_1d(a: Any, /) -> Any:
    return a if (a := np.asarray(a)).ndim else a[None]


@formula(np.atleast_2d)
def atleast_2d(a: Any, /) -> Any:
    return a if (a := atleast_1d(a)).ndim > 1 else a[None]


@formula(np.atleast_3d)
def atleast_3d(a: Any, /) -> Any:
    return a if (a := atleast_2d(a)).ndim > 2 else a[..., None]


@decomposition(np.flip)
def flip(b: Tracer, m: Traced, axis: Traced = None) -> Traced:
    flipped = axes_of(axis, rank(array_argument(m)))
    return getitem(b, m, tuple(slice(None, None, -1 if k in flipped else None) for k in range(rank(m))))


@formula(np.flipud)
def flipud(m: Any) -> Any:
    return m[::-1] if m.ndim else m[0]


@formula(np.fliplr)
def fliplr(m: Any) -> Any:
    return m[:, ::-1]


@formula(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    first, second = (axis_number(axis, m.ndim) for axis in axes)
    flipped = np.flip(m, [(), second, (first, second), first][fixed(k) % 4])
    if first == second:
        raise ValueError("the axes must differ")
    return flipped.swapaxes(first, second) if k % 2 else flipped


def reshaped(b: Tracer, dense: Value, sizes: Indices, **attrs: bool) -> Value:
    type_ = replace(fresh_type(sizes, dtype_of(dense)), **access_of(array_type(dense)))
    return b.pure("array::reshape", [dense, *sizes], type_, **attrs)


def _target_sizes(b: Tracer, a: Value, shape: Traced) -> list[Value]:
    sizes, total, given = arguments.sizes_of(b, shape), b.product(b.shape(a)), b.index(1)
    unknown = [k for k, size in enumerate(sizes) if size.constant == -1][:1]
    for size in (size for k, size in enumerate(sizes) if k not in unknown):
        b.guard(b.op("le", 0, size))
        given = checked(b, "mul", given, size)
    for k in unknown:
        b.guard(b.op("lt", 0, given))
        sizes[k] = b.op("floordiv", total, given)
    b.guard(b.op("eq", b.product(sizes), total))
    return sizes


def _must_copy(b: Tracer, a: Value, sizes: Indices) -> Value:
    """Whether reshaping a dense array merges two axes that are not neighbours in memory."""
    own, order = b.shape(a), array_type(a).long_axes
    cuts = [b.product(sizes[:k]) for k in range(1, len(sizes))]
    seams = [b.product(own[:k]) for j, k in pairwise(sorted(order)) if order.index(k) != order.index(j) + 1]
    is_cut = [b.op("not", b.all(*(b.op("ne", seam, cut) for cut in cuts))) for seam in seams]
    return b.all(b.op("not", b.all(*is_cut)), *(b.op("lt", 1, own[axis]) for axis in order))


@decomposition(np.reshape)
def reshape(b: Tracer, a: Traced, /, shape: Traced) -> Value:
    type_, sizes = array_type(array_argument(a)), _target_sizes(b, a, shape)
    long, is_dense = [k for k, size in enumerate(sizes) if size.constant != 1], type_.packing == "dense"
    if len(type_.long_axes) == 1 and (len(long) == 1 or not is_dense):  # a view can fuse
        steps = [b.product(sizes[k + 1 :]) for k in range(len(sizes))]
        if len(long) > 1:
            strided = replace(fresh_type(sizes, type_.dtype), packing="strided", **access_of(type_))
            inputs = [a, *[b.index(0)] * type_.rank, *steps, *sizes]
            return b.pure("array::view", inputs, strided, axes=(tuple(type_.long_axes),) * len(sizes))
        return permuted(b, a, [type_.long_axes[0] if k in long else None for k in range(len(sizes))])
    if is_dense and type_.in_c_order:
        return reshaped(b, a, sizes, is_view=True)
    if is_dense and len(long) < len(type_.long_axes):
        b.guard(_must_copy(b, a, sizes))
        return reshaped(b, copied(b, a, type_.dtype, "C"), sizes)
    b.leave_to_library()  # whether this is a view depends on the strides
    packing = type_.packing if type_.in_c_order and len(long) >= len(type_.long_axes) else "dense"
    return b.value("array::empty", sizes, replace(fresh_type(sizes, type_.dtype), packing=packing))


@decomposition("reshape")
def reshape_method(b: Tracer, a: Traced, first: Traced, /, *rest: Traced) -> Value:
    return reshape(b, a, (first, *rest) if rest else first)


SETTING_A_SHAPE_WARNS = np.lib.NumpyVersion(np.__version__) >= "2.5.0"


@decomposition("py::set_shape")
def set_shape(b: Tracer, a: Traced, shape: Traced) -> Value:
    type_ = array_type(array_argument(a))
    if type_.packing != "dense" or not type_.in_c_order:
        raise Unsupported("whether an array can take this shape depends on its strides")
    if SETTING_A_SHAPE_WARNS or not b.node.attrs["is_alone"]:
        b.leave_to_library()  # whoever else holds the array must see it change
    return reshaped(b, a, _target_sizes(b, a, shape))


@decomposition("flatten")
def flatten(b: Tracer, a: Traced) -> Value:
    return reshaped(b, copied(b, array_argument(a), dtype_of(a), "C"), [b.product(b.shape(a))])


@decomposition(np.ravel, "ravel")
def ravel(b: Tracer, a: Traced) -> Value:
    return reshape(b, a, -1) if is_c_contiguous(b, array_argument(a)) else flatten(b, a)


@decomposition(np.roll)
def roll(b: Tracer, a: Traced, shift: Traced, axis: Traced = None) -> Value:
    sizes = b.shape(array_argument(a))
    if axis is None and rank(a) != 1:
        return reshaped(b, roll(b, ravel(b, a), shift, 0), sizes)
    axes = axes_of(axis, rank(a))
    shifts = shift if type(shift) in (tuple, list) else [shift] * len(axes)
    if len(shifts) != len(axes) or broadcast.may_repeat(array_type(a)):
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
