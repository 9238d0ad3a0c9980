"""Sorts, and the medians and quantiles that are read from them.

Each line of the array is copied to scratch space and handed to NumPy's own sort, so ties fall as they do in NumPy.
Threads share the lines.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64, I64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.formulas import formula
from nbcompiler.library.numerics.reductions import reducible
from nbcompiler.library.numpy.arguments import DType, axes_of, one_axis, rank
from nbcompiler.library.numpy.broadcast import assign, converted, holds_everywhere, may_repeat, operand_types
from nbcompiler.library.numpy.element_math import is_nan
from nbcompiler.library.tracing.queries import constant, is_array, python_class
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices, replaced


def real_array(b: Tracer, a: Traced) -> Value:
    if dtype_of(array := reducible(b, a)).kind == "c":
        raise Unsupported("complex numbers are put in order by NumPy")
    return array


def _across(a: Value, axes: Sequence[int]) -> list[int]:
    return [axis for axis in array_type(a).long_axes if axis not in axes]


def _scratch(b: Tracer, a: Value, axes: Sequence[int], dtype: DType) -> Value:
    """Space for one line along some axes. If there are many lines, each thread has its own."""
    return b.empty([b.product([b.shape(a)[axis] for axis in axes])], dtype, private=bool(_across(a, axes)))


def _for_lines(
    b: Tracer, a: Value, axes: Sequence[int], dtype: DType, iteration: Callable[[Value, Indices], None]
) -> None:
    """Call `iteration(line, at)` for each place along the other axes, with a copy of the elements along `axes`."""
    sizes, others, line = b.shape(a), _across(a, axes), _scratch(b, a, axes, dtype)
    b.is_batch = bool(others)

    def copy(place: Indices) -> None:
        position = b.index(0)
        for axis in axes:
            position = b.add(b.mul(position, sizes[axis]), place[axis])
        b.store(line, [position], b.cast(b.load(a, place), dtype))

    def each(at: Indices) -> None:
        b.for_all(sizes, axes, copy, at)
        iteration(line, at)

    b.for_all(sizes, others, each)


def _put_line(b: Tracer, result: Value, at: Indices, axis: int, line: Value) -> None:
    b.for_each(0, b.shape(line)[0], lambda k: b.store(result, replaced(at, axis, k), b.load(line, [k])))


@decomposition(np.sort, needs_loop=True)
def sort(b: Tracer, a: Traced, axis: Traced = -1) -> Value:
    if may_repeat(array_type(a := real_array(b, a))):
        raise Unsupported("the layout of the result depends on the strides of a read-only view")
    along, result = one_axis(axis, rank(a)), b.empty(b.shape(a), dtype_of(a), array_type(a).order)

    def iteration(line: Value, at: Indices) -> None:
        b.insert("array::sort", [line])
        _put_line(b, result, at, along, line)

    _for_lines(b, a, [along], dtype_of(a), iteration)
    return result


@decomposition("sort", needs_loop=True)
def sort_in_place(b: Tracer, a: Traced, /, axis: Traced = -1) -> None:
    assign(b, a, sort(b, a, axis))


@decomposition(np.argsort, "argsort", needs_loop=True)
def argsort(b: Tracer, a: Traced, axis: Traced = -1) -> Value:
    a = real_array(b, a)
    along, result = one_axis(axis, rank(a)), b.empty(b.shape(a), I64.dtype)
    places = _scratch(b, a, [along], I64.dtype)

    def iteration(line: Value, at: Indices) -> None:
        b.for_each(0, b.shape(line)[0], lambda k: b.store(places, [k], k))
        b.insert("array::sort", [places, line])
        _put_line(b, result, at, along, places)

    _for_lines(b, a, [along], dtype_of(a), iteration)
    return result


Statistic = Callable[[Callable[[Value], Value], Value], Value]
"""Takes the item at each rank, and the last rank."""


def _order_statistic(b: Tracer, a: Value, axis: Traced, keepdims: Traced, statistic: Statistic) -> Value:
    """A NaN sorts last, and is then the answer."""
    sizes, axes, keep = b.shape(a), axes_of(axis, rank(a)), constant(keepdims, "keepdims")
    if type(keep) is not bool or not axes or (len(axes) > 1 and _across(a, axes) != sorted(_across(a, axes))):
        raise Unsupported("NumPy decides the layout of this result")
    b.guard(*(b.op("lt", 0, size) for size in sizes))
    dtype = dtype_of(a) if dtype_of(a).kind == "f" else F64.dtype
    shown = [k for k in range(rank(a)) if keep or k not in axes]
    order = tuple(shown.index(k) for k in array_type(a).order if k in shown)
    result = b.empty([b.index(1) if k in axes else sizes[k] for k in shown], dtype, order)

    def iteration(line: Value, at: Indices) -> None:
        b.insert("array::sort", [line])
        greatest = b.load(line, [last := b.sub(b.shape(line)[0], 1)])
        found = statistic(lambda k: b.load(line, [k]), last)
        b.store(result, [at[k] for k in shown], b.select(is_nan(b, greatest), greatest, found))

    _for_lines(b, a, [k for k in array_type(a).order if k in axes], dtype, iteration)
    return result if shown else b.load(result, [])


@decomposition(np.median, needs_loop=True)
def median(b: Tracer, a: Traced, axis: Traced = None, *, keepdims: Traced = False) -> Value:
    def middle(item: Callable[[Value], Value], last: Value) -> Value:
        pair = item(b.op("floordiv", last, 2)), item(b.ceil_div(last, 2))
        low, high = (b.cast(x, np.promote_types(dtype_of(x), np.float32)) for x in pair)
        low = b.op("add", 0, low)  # a mean starts from +0
        both = b.op("div", b.op("add", low, high), 2)
        return b.cast(b.select(b.op("eq", b.op("mod", last, 2), 0), low, both), dtype_of(pair[0]))

    return _order_statistic(b, real_array(b, a), axis, keepdims, middle)


def _register_quantile(function: Callable[..., object], whole: int) -> None:
    @decomposition(function, needs_loop=True)
    def quantile(b: Tracer, a: Traced, q: Traced, axis: Traced = None, *, keepdims: Traced = False) -> Value:
        a, is_float = real_array(b, a), all(np.dtype(type_) == F64.dtype for type_ in operand_types(q))
        if dtype_of(a) != F64.dtype or is_array(q) or not (is_float or (python_class(q) is int and whole > 1)):
            raise Unsupported("only one quantile of float64 is native; versions of NumPy differ on the others")
        share = b.op("div", converted(b, q, F64.dtype), whole)
        b.guard(b.op("le", 0, share), b.op("le", share, 1))

        def between(item: Callable[[Value], Value], last: Value) -> Value:
            place = b.op("mul", b.cast(last, F64.dtype), share)
            below = b.op("min", b.cast(place, I64.dtype), last)
            low, high = item(below), item(b.op("min", b.add(below, 1), last))
            origin = b.select(b.op("eq", below, last), -1, below)  # NumPy's name for the last, which can sign a zero
            part, gap = b.op("sub", place, b.cast(origin, F64.dtype)), b.op("sub", high, low)
            from_high = b.op("sub", high, b.op("mul", gap, b.op("sub", 1, part)))
            return b.select(b.op("lt", part, 0.5), b.op("add", low, b.op("mul", gap, part)), from_high)

        result = _order_statistic(b, a, axis, keepdims, between)
        b.guard(_has_certain_signs(b, a, result))
        return result


def _has_certain_signs(b: Tracer, a: Value, quantiles: Value) -> Value:
    """Among zeros of both signs, which one a quantile meets is up to NumPy's partition."""

    def lacks_zero(sign: int) -> Value:
        return holds_everywhere(b, lambda x: b.op("or", b.op("ne", x, 0), b.op("ne", b.op("copysign", 1, x), sign)), a)

    return b.op("or", holds_everywhere(b, lambda x: b.op("ne", x, 0), quantiles), b.op("or", *map(lacks_zero, (1, -1))))


_register_quantile(np.quantile, 1)
_register_quantile(np.percentile, 100)


@formula(np.unique, is_sized_by_data=True, needs_loop=True)
def unique(ar: Any) -> Any:
    if ar.dtype.kind not in "biu":
        raise NotImplementedError("which of two equal floats is kept is up to NumPy")
    items = np.sort(ar.ravel())
    return items[np.concatenate(([True], items[1:] != items[:-1]))[: ar.size]]
