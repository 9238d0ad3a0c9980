"""Arrays joined, split, repeated and padded."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.library.declare import decomposition
from nbcompiler.library.formulas import along, axis_number, formula, require, whole_number
from nbcompiler.library.numpy import arguments, broadcast
from nbcompiler.library.numpy.arguments import array_argument, one_axis, rank
from nbcompiler.library.numpy.broadcast import Axis, view
from nbcompiler.library.numpy.collecting import collected, concatenated, has_varying_length
from nbcompiler.library.numpy.creation import as_array, checked_sizes
from nbcompiler.library.numpy.indexing import getitem
from nbcompiler.library.numpy.rearrange import expand_dims, ravel, reshaped
from nbcompiler.library.numpy.ufuncs import common_dtype
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.queries import constant, is_array
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices, replaced

MOST_PARTS = 32


def _parts(b: Tracer, arrays: Traced) -> list[Value]:
    if type(arrays) not in (tuple, list) or not arrays:
        raise Unsupported("only a display of arrays is joined natively")
    return [as_array(b, part) for part in arrays]


def _section(b: Tracer, a: Value, along: int, start: Value, length: Value) -> Value:
    axes = [Axis(size, k) for k, size in enumerate(replaced(b.shape(a), along, length))]
    return view(b, a, axes, replaced([b.index(0)] * rank(a), along, start))


@decomposition(np.concatenate)
def concatenate(b: Tracer, arrays: Traced, /, axis: Traced = 0) -> Value:
    if has_varying_length(arrays) and constant(axis, "the axis") == 0:
        return concatenated(b, arrays)
    parts = _parts(b, arrays)
    if axis is None and all(map(is_array, arrays)):
        parts, axis = [ravel(b, part) for part in parts], 0
    if len(set(map(rank, parts))) != 1 or not all(array_type(part).in_c_order for part in parts):
        raise Unsupported("only arrays of one rank, in C order, are joined natively")
    along, dtype = one_axis(axis, rank(parts[0])), common_dtype(parts)
    offsets = list(accumulate((b.shape(part)[along] for part in parts), b.add, initial=b.index(0)))
    columns = enumerate(zip(*map(b.shape, parts)))
    result = b.empty([offsets[-1] if k == along else broadcast.same_size(b, own) for k, own in columns], dtype)
    for part, offset in zip(parts, offsets):
        broadcast.fill(b, _section(b, result, along, offset, b.shape(part)[along]), broadcast.converted(b, part, dtype))
    return result


@decomposition(np.stack)
def stack(b: Tracer, arrays: Traced, axis: Traced = 0) -> Value:
    if has_varying_length(arrays) and constant(axis, "the axis") == 0:
        return collected(b, arrays)
    parts = _parts(b, arrays)
    along = one_axis(axis, rank(parts[0]) + 1)
    return concatenate(b, [expand_dims(b, part, along) for part in parts], along)


def _listed(arrays: Any) -> Any:
    if not isinstance(arrays, (tuple, list)):
        raise NotImplementedError("only a display of arrays is joined natively")
    return arrays


@formula(np.vstack)
def vstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_2d(part) for part in _listed(tup)])


@formula(np.hstack)
def hstack(tup: Any) -> Any:
    parts = [np.atleast_1d(part) for part in _listed(tup)]
    return np.concatenate(parts, min(parts[0].ndim - 1, 1))


@formula(np.dstack)
def dstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_3d(part) for part in _listed(tup)], 2)


@formula(np.column_stack)
def column_stack(tup: Any) -> Any:
    parts = [np.atleast_1d(part) for part in _listed(tup)]
    return np.concatenate([part[:, None] if part.ndim == 1 else part for part in parts], 1)


@formula(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((np.asarray(arr), np.asarray(values)), axis)


def _cut_at(arr: Any, index: Any, axis: Any, beyond: int) -> tuple[int, Any]:
    """An axis, and an index along it that does not count from the end. It may be `beyond` past the last item."""
    line, index = 0 if axis is None and arr.ndim == 1 else axis_number(axis, arr.ndim), whole_number(index)
    require(-arr.shape[line] <= index, index < arr.shape[line] + beyond)
    return line, index + (index < 0) * arr.shape[line]  # a formula cannot branch on an index


@formula(np.delete, is_sized_by_data=True)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    line, index = _cut_at(arr, obj, axis, 0)
    return np.concatenate((arr[along(line, slice(index))], arr[along(line, slice(index + 1, None))]), line)


@formula(np.insert, is_sized_by_data=True)
def insert(arr: Any, obj: Any, values: Any) -> Any:
    _, index = _cut_at(arr, obj, None, 1)
    if isinstance(values, (np.ndarray, list, tuple)):
        raise NotImplementedError("only one item is inserted natively")
    return np.concatenate((arr[:index], np.array([values], arr.dtype), arr[index:]))


def _split(b: Tracer, a: Traced, cuts: Traced, axis: Traced, is_even: bool) -> list[Value]:
    along = one_axis(axis, rank(array_argument(a)))
    if type(cuts) in (tuple, list):
        return [getitem(b, a, (*[slice(None)] * along, slice(*ends))) for ends in pairwise([None, *cuts, None])]
    if is_array(cuts) or type(count := constant(cuts, "the number of parts")) is not int or not 0 < count <= MOST_PARTS:
        raise Unsupported("only a few parts are made natively")
    size = b.shape(a)[along]
    lengths = [b.op("floordiv", b.add(size, 0 if is_even else count - 1 - k), count) for k in range(count)]
    b.guard(*([b.op("eq", b.op("mod", size, count), 0)] if is_even else []))
    return [_section(b, a, along, *span) for span in zip(accumulate(lengths, b.add, initial=b.index(0)), lengths)]


@decomposition(np.split)
def split(b: Tracer, ary: Traced, indices_or_sections: Traced, axis: Traced = 0) -> list[Value]:
    return _split(b, ary, indices_or_sections, axis, is_even=True)


@decomposition(np.array_split)
def array_split(b: Tracer, ary: Traced, indices_or_sections: Traced, axis: Traced = 0) -> list[Value]:
    return _split(b, ary, indices_or_sections, axis, is_even=False)


@decomposition(np.hsplit)
def hsplit(b: Tracer, ary: Traced, indices_or_sections: Traced) -> list[Value]:
    return split(b, ary, indices_or_sections, int(rank(ary) > 1))


@decomposition(np.vsplit)
def vsplit(b: Tracer, ary: Traced, indices_or_sections: Traced) -> list[Value]:
    return split(b, ary, indices_or_sections, 0 if rank(ary) > 1 else None)


@decomposition(np.dsplit)
def dsplit(b: Tracer, ary: Traced, indices_or_sections: Traced) -> list[Value]:
    return split(b, ary, indices_or_sections, 2)


@decomposition(np.tile)
def tile(b: Tracer, A: Traced, reps: Traced) -> Value:
    a, counts = as_array(b, A), arguments.sizes_of(b, reps)
    if not array_type(a).in_c_order:  # with nothing to repeat, NumPy keeps the layout
        b.guard(b.op("not", b.all(*(b.op("eq", count, 1) for count in counts))))
    ones = [b.index(1)] * max(rank(a), len(counts))
    pairs = list(zip([*ones[len(counts) :], *counts], [*ones[rank(a) :], *b.shape(a)]))
    sizes = checked_sizes(b, [size for pair in pairs for size in pair])
    return reshaped(b, b.map(sizes, lambda at: broadcast.element(b, a, at[1::2])), [b.mul(*pair) for pair in pairs])


@decomposition(np.repeat, is_sized_by_data=True)
def repeat(b: Tracer, a: Traced, repeats: Traced, axis: Traced = None) -> Value:
    a, count = as_array(b, a), as_index(b, repeats)
    own, after = b.shape(a), rank(a) if axis is None else one_axis(axis, rank(a)) + 1
    sizes = checked_sizes(b, [*own[:after], count, *own[after:]])
    repeated = b.map(sizes, lambda at: b.load(a, [*at[:after], *at[after + 1 :]]))
    merged = [b.product(sizes)] if axis is None else replaced(own, after - 1, b.mul(own[after - 1], count))
    return reshaped(b, repeated, merged)


@decomposition("repeat", is_sized_by_data=True)
def repeat_method(b: Tracer, a: Traced, repeats: Traced, /, axis: Traced = None) -> Value:
    return repeat(b, a, repeats, axis)


def _margins(b: Tracer, widths: Traced, ndim: int) -> list[list[Value]]:
    def each(x: Traced, count: int) -> list[Traced]:
        items = list(x) if type(x) in (tuple, list) else [x]
        if len(items) not in (1, count):
            raise Unsupported("the widths do not match the axes")
        return items * (count // len(items))

    is_nested = type(widths) in (tuple, list) and all(type(item) in (tuple, list) for item in widths)
    rows = each(widths, ndim) if is_nested else [widths] * ndim
    if len({len(row) for row in rows if is_nested}) > 1:
        raise Unsupported("the widths differ in length")
    return [checked_sizes(b, each(row, 2)) for row in rows]


def _mirrored(b: Tracer, i: Value, size: Value, repeats_edge: int) -> Value:
    inside = b.op("max", i, b.sub(-repeats_edge, i))
    return b.op("min", inside, b.sub(b.add(b.mul(size, 2), repeats_edge - 2), inside))


PADDINGS: dict[str, Callable[[Tracer, Value, Value], Value]] = {
    "edge": lambda b, i, size: b.op("max", b.op("min", i, b.sub(size, 1)), 0),
    "wrap": lambda b, i, size: b.op("index::wrap", i, size),
    "reflect": lambda b, i, size: _mirrored(b, i, size, 0),
    "symmetric": lambda b, i, size: _mirrored(b, i, size, 1),
}
"""For each mode, the index that stands in for one outside the array. All but "edge" reach less than a length out."""


def _framed(
    b: Tracer, a: Value, border: Callable[[Indices], Value], starts: Indices, sizes: Indices, order: tuple[int, ...]
) -> Value:
    """Write each element once. A line along the last padded axis is border, items and border, or all border."""
    result, own = b.empty(sizes, dtype_of(a), order), b.shape(a)
    axes = array_type(result).order
    cut = max((place for place, axis in enumerate(axes) if sizes[axis] is not own[axis]), default=0)

    def copy(at: Indices) -> None:
        b.store(result, at, b.load(a, [b.sub(i, start) for i, start in zip(at, starts)]))

    def fill(at: Indices) -> None:
        b.store(result, at, border(at))

    def line(at: Indices) -> None:
        (along, *inner), padded = axes[cut:], [k for k in axes[:cut] if sizes[k] is not own[k]]
        is_inside = b.all(*(b.op("index::within", b.sub(at[k], starts[k]), own[k]) for k in padded))
        ends = [b.index(0), starts[along], b.add(starts[along], b.select(is_inside, own[along], 0)), sizes[along]]
        for (start, stop), write in zip(pairwise(ends), (fill, copy, fill)):
            if start is not stop:
                b.for_each(start, stop, lambda i, f=write: b.for_all(sizes, inner, f, replaced(at, along, i)))  # type: ignore[misc]

    b.for_all(sizes, axes[:cut], line)
    return result


@decomposition(np.pad)
def pad(
    b: Tracer, array: Traced, pad_width: Traced, mode: Traced = "constant", *, constant_values: Traced = ...
) -> Value:
    type_, own = array_type(array_argument(array)), b.shape(array)
    is_fortran = not type_.in_c_order and type_.long_axes == sorted(type_.long_axes, reverse=True)
    if not own or rank(constant_values) or (is_fortran and type_.packing != "dense"):
        raise Unsupported("this padding is left to NumPy")
    b.guard(*(b.op("lt", 1, own[axis]) for axis in type_.long_axes if not type_.in_c_order))
    margins, order = _margins(b, pad_width, len(own)), tuple(reversed(range(len(own)))) if is_fortran else ()
    sizes = checked_sizes(b, [b.add(b.add(size, before), after) for size, (before, after) in zip(own, margins)])
    starts = [before for before, _ in margins]
    if mode == "constant":
        border = broadcast.stored(b, 0 if constant_values is ... else constant_values, dtype_of(array))
        if b.device == "cpu":
            return _framed(b, array, lambda _: broadcast.element(b, border, []), starts, sizes, order)
        result, axes = broadcast.stretched(b, border, sizes, order), [Axis(size, k) for k, size in enumerate(own)]
        broadcast.fill(b, view(b, result, axes, starts), array)
        return result
    if type(mode) is not str or mode not in PADDINGS or constant_values is not ...:
        raise Unsupported("this mode is left to NumPy")
    b.guard(*(b.op("lt", 0 if mode == "edge" else b.op("max", *pair), size) for pair, size in zip(margins, own)))

    def at(indices: Indices) -> Value:
        return b.load(array, [PADDINGS[mode](b, b.sub(i, k), size) for i, k, size in zip(indices, starts, own)])

    if b.device == "cpu" and mode != "wrap":  # only a wrapped index is later peeled off its loop
        return _framed(b, array, at, starts, sizes, order)
    return b.map(sizes, at, order)
