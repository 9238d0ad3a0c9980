"""Views that step across several axes at once, or visit an element many times."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from nbcompiler.ir.graph import Value
from nbcompiler.library.declare import decomposition
from nbcompiler.library.formulas import fixed, formula, require
from nbcompiler.library.numpy.arguments import array_argument, axes_of, one_axis, rank, sizes_of
from nbcompiler.library.numpy.broadcast import read_only_view
from nbcompiler.library.numpy.creation import as_array, checked_sizes
from nbcompiler.library.numpy.rearrange import reshaped
from nbcompiler.library.python.numbers import checked
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.queries import constant
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type
from nbcompiler.ops.build.builder import fresh_type


@decomposition(np.broadcast_to)
def broadcast_to(b: Tracer, array: Traced, shape: Traced) -> Value:
    base, sizes = as_array(b, array), checked_sizes(b, shape)
    new = len(sizes) - rank(base)
    if new < 0 or not array_type(base).in_c_order:
        raise Unsupported("only an array in C order is broadcast natively, and to as many axes or more")
    kept = {new + k: size for k, size in enumerate(b.shape(base)) if size.constant != 1}
    b.guard(*(b.op("eq", size, sizes[k]) for k, size in kept.items()))
    moves = [(k - new,) if k in kept else () for k in range(len(sizes))]
    return read_only_view(b, base, [b.index(0)] * rank(base), sizes, moves)


@decomposition(sliding_window_view)
def sliding_windows(b: Tracer, x: Traced, window_shape: Traced, axis: Traced = None) -> Value:
    sizes, widths, axes = b.shape(array_argument(x)), sizes_of(b, window_shape), axes_of(axis, rank(x))
    if len(widths) != len(axes):
        raise Unsupported("a window needs one width for each axis")
    for k, width in zip(axes, widths):
        b.guard(b.op("le", 0, width), b.op("le", width, sizes[k]))
        sizes[k] = b.add(b.sub(sizes[k], width), 1)
    moved = [*range(rank(x)), *axes]
    order = sorted(range(len(moved)), key=lambda k: array_type(x).order.index(moved[k]))
    return read_only_view(b, x, [b.index(0)] * rank(x), [*sizes, *widths], [(k,) for k in moved], order)


@decomposition(as_strided, example=None)
def strided(b: Tracer, x: Traced, shape: Traced, strides: Traced, *, writeable: Traced = True) -> Value:
    """Items or frames that lie inside `x` are native. Of any other view only the shape is foreseen."""
    old = array_type(array_argument(x))
    if not {type(shape), type(strides)} <= {tuple, list} or len(shape) != len(strides):
        raise Unsupported("a size and a stride are needed for each axis")
    sizes, distances, total = checked_sizes(b, shape), sizes_of(b, strides), b.product(b.shape(x))
    writable = bool(constant(writeable, "writeable")) and old.writable
    type_ = replace(fresh_type(sizes, old.dtype), packing="strided", writable=writable, device=old.device)
    type_ = replace(type_, overlaps=writable and len(sizes) > 1)
    is_rising = not any(distance.is_constant and distance.constant <= 0 for distance in distances)
    if old.packing != "dense" or not old.in_c_order or len(sizes) not in (1, 2) or not is_rising:
        b.leave_to_library()
        return b.value("array::empty", sizes, type_)
    steps, last = [b.op("floordiv", distance, old.dtype.itemsize) for distance in distances], b.index(0)
    for size, step, distance in zip(sizes, steps, distances):
        b.guard(b.op("lt", 0, size), b.op("lt", 0, step), b.op("eq", b.op("mod", distance, old.dtype.itemsize), 0))
        last = checked(b, "add", last, checked(b, "mul", b.sub(size, 1), step))
    b.guard(b.op("lt", last, total))
    b.guard(*(b.op("le", fast, slow) for slow, fast in pairwise(s for s, n in zip(steps, sizes) if n.constant != 1)))
    inputs = [x if old.rank == 1 else reshaped(b, x, [total]), b.index(0), *steps, *sizes]
    return b.pure("array::view", inputs, type_, axes=((0,),) * len(sizes))


@decomposition(np.diagonal, "diagonal")
def diagonal(b: Tracer, a: Traced, offset: Traced = 0, axis1: Traced = 0, axis2: Traced = 1) -> Value:
    sizes, shift = b.shape(array_argument(a)), as_index(b, offset)
    pair = one_axis(axis1, rank(a)), one_axis(axis2, rank(a))
    if pair[0] == pair[1]:
        raise Unsupported("a diagonal needs two axes")
    b.guard(b.op("lt", -(2**31), shift), b.op("lt", shift, 2**31))
    first = {pair[0]: b.op("max", b.sub(0, shift), 0), pair[1]: b.op("max", shift, 0)}
    length = b.op("max", b.op("min", *(b.sub(sizes[k], first[k]) for k in pair)), 0)
    moves = [*((k,) for k in range(rank(a)) if k not in pair), pair]
    order = sorted(range(len(moves)), key=lambda k: min(map(array_type(a).order.index, moves[k])))
    starts = [first.get(k, b.index(0)) for k in range(rank(a))]
    return read_only_view(b, a, starts, [*(sizes[k] for k, *_ in moves[:-1]), length], moves, order)


@formula(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    v = np.asarray(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    (count,), size = v.shape, v.shape[0] + abs(k)
    result = np.zeros((size, size), v.dtype)
    result[np.arange(count) + max(-k, 0), np.arange(count) + max(k, 0)] = v
    return result


@formula(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Any:
    return diag(np.ravel(v), k)


@formula(np.diag_indices)
def diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (np.arange(n),) * fixed(ndim)


@formula(np.diag_indices_from)
def diag_indices_from(arr: Any) -> Any:
    first, second, *others = arr.shape
    require(*(size == first for size in (second, *others)))
    return diag_indices(first, arr.ndim)


@formula(np.trace, "trace")
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype)
