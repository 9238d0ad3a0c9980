"""Sums, extremes, means and scans along any axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import B8, F16, F32, F64, I64, Array
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numerics import gpu_scans
from nbcompiler.library.numpy import broadcast
from nbcompiler.library.numpy.arguments import DType, axes_of, native_dtype, one_axis, rank
from nbcompiler.library.numpy.broadcast import converted, holds_everywhere, pointwise
from nbcompiler.library.numpy.creation import as_array
from nbcompiler.library.numpy.halves import is_half
from nbcompiler.library.numpy.masks import picked_rows, spread_out
from nbcompiler.library.numpy.rearrange import ravel, reshape
from nbcompiler.library.numpy.ufuncs import apply_ufunc, mask_argument
from nbcompiler.library.tracing.queries import constant, describe, is_array
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of, identity
from nbcompiler.ops.build.builder import Indices, is_small, replaced
from nbcompiler.ops.pairs import has_parts


def reducible(b: Tracer, a: Traced) -> Value:
    array = as_array(b, a) if type(a) in (tuple, list) else a
    if not is_array(array) or not rank(array):
        raise Unsupported(f"an array with an axis is needed here, not {describe(a)}")
    return array


def reduce_axes(b: Tracer, op: str, a: Value, axis: Traced, keepdims: Traced) -> Value:
    type_, sizes = array_type(a), b.shape(a)
    if type(axis) is list:
        raise Unsupported("the axes must be a tuple")
    axes, keep = axes_of(axis, type_.rank), constant(keepdims, "keepdims")
    if not isinstance(keep, int):
        raise Unsupported("keepdims must be a bool")
    reduced = [k for k in type_.order if k in axes]
    shown = [k for k in range(type_.rank) if keep or k not in axes]
    if op not in ("add", "mul"):
        b.guard(*(b.op("lt", 0, sizes[k]) for k in reduced))
    spread = spread_out(b, a)
    item: Callable[[Indices], Value] = partial(b.load, a)
    if b.device == "cuda" and 0 in axes and op in ("add", "min", "max") and type_.dtype.kind != "c":
        if rows := picked_rows(b, a, b.constant(identity(op, type_.dtype), type_.dtype)):
            sizes[0], item = rows

    def at(indices: Indices) -> Value:
        if spread and not op.startswith("arg") and reduced:
            absent, (mask, picked) = b.constant(identity(op, type_.dtype), type_.dtype), spread
            return b.reduce(op, b.shape(mask), lambda k: b.select(b.load(mask, k), picked(k), absent))

        def load(inner: Indices) -> Value:
            place = dict(zip(shown, indices)) | dict(zip(reduced, inner))
            return item([place[k] for k in range(type_.rank)])

        return b.reduce(op, [sizes[k] for k in reduced], load)

    is_along_rows = not type_.long_axes or type_.long_axes[-1] in axes
    order = tuple(shown.index(k) for k in type_.order if k in shown)
    if is_half(a) and op in ("add", "mul") and not _is_one_run(type_, axes):
        if is_along_rows or b.device != "cpu":
            raise Unsupported("NumPy rounds each run of halves that it takes")
        return _by_rounded_steps(b, op, a, reduced, shown, order)
    if not shown:
        return at([])
    sweep = {} if is_along_rows or op.startswith("arg") or is_small([sizes[k] for k in reduced]) else {"sweep": True}
    return b.map([b.index(1) if k in axes else sizes[k] for k in shown], at, () if op[:3] == "arg" else order, **sweep)


def _is_one_run(type_: Array, axes: Sequence[int]) -> bool:
    """Whether the elements of each result are evenly spaced, along the fastest axes. NumPy takes those in one loop."""
    reduced = [k for k in type_.long_axes if k in axes]
    is_fastest = reduced == type_.long_axes[len(type_.long_axes) - len(reduced) :]
    return is_fastest and (len(reduced) < 2 or type_.packing == "dense")


def _by_rounded_steps(
    b: Tracer, op: str, a: Value, reduced: Sequence[int], shown: Sequence[int], order: tuple[int, ...]
) -> Value:
    """Across rows NumPy keeps its totals as halves, so 5,000 ones add up to 2,048. A wider sum might overflow."""
    sizes, across = b.shape(a), [k for k in array_type(a).long_axes if k not in reduced]
    result = b.empty([b.index(1) if k in reduced else sizes[k] for k in shown], F16.dtype, order)

    def home(place: Indices) -> Indices:
        return [b.index(0) if k in reduced else place[k] for k in shown]

    def step(place: Indices) -> None:
        b.store(result, home(place), b.op(op, b.load(result, home(place)), b.load(a, place)))

    def down(place: Indices, axes: Sequence[int]) -> list[Value]:
        if axes:
            return b.fold_over(0, sizes[axes[0]], [], lambda i: down(replaced(place, axes[0], i), axes[1:]))
        b.for_all(sizes, across, step, place)
        return []

    b.for_all(sizes, across, lambda place: b.store(result, home(place), b.graph.constant(identity(op, F16.dtype))))
    down([b.index(0)] * len(sizes), reduced)
    return result


def _mask_for(b: Tracer, a: Value, where: Traced) -> Value:
    if rank(where) > rank(a) or not all(array_type(x).in_c_order for x in (a, where) if is_array(x)):
        raise Unsupported("only a mask in C order that broadcasts to the array is native")
    return broadcast.stretched(b, mask_argument(b, where), b.shape(a))


def reduce_where(
    b: Tracer, op: str, a: Value, axis: Traced, keepdims: Traced, initial: Traced = ..., where: Traced = True
) -> Value:
    """A reduction with NumPy's `initial` and `where`."""
    if rank(initial) or (initial is ... and where is not True and op in ("min", "max")):
        raise Unsupported("a scalar is needed for `initial`")
    if is_half(a) and op in ("add", "mul") and (initial is not ... or where is not True):
        raise Unsupported("NumPy rounds each run of halves that it takes")
    first = None if initial is ... else broadcast.element(b, broadcast.stored(b, initial, dtype_of(a)), [])
    if where is not True:
        absent = first if first and op in ("min", "max") else b.constant(int(op == "mul"), dtype_of(a))
        a = pointwise(b, b.select, _mask_for(b, a, where), a, absent)
    result = reduce_axes(b, op, a, axis, keepdims)
    return result if first is None else pointwise(b, partial(b.op, op), first, result)


def total_dtype(a: Value, dtype: Traced) -> DType:
    """Small integers are summed in 64 bits."""
    return np.zeros(0, dtype_of(a)).sum().dtype if dtype is None else native_dtype(dtype)


def scan(b: Tracer, combine: Callable[[Value, Value], Value], a: Value, along: int, op: str | None) -> Value:
    """Running results along an axis, visiting memory in order. `op` names `combine`, if that is a reduction's step."""
    if b.device == "cuda":
        return gpu_scans.scan(b, combine, a, along, op)
    type_, sizes = array_type(a), b.shape(a)
    result = b.empty(sizes, type_.dtype, type_.order)

    def step(place: Indices, before: Value) -> Value:
        item = b.load(a, place)
        b.store(result, place, total := b.select(b.op("eq", place[along], 0), item, combine(before, item)))
        return total

    def visit(place: Indices, axes: list[int]) -> list[Value]:
        if axes == [along]:  # the running result stays in a register
            zero = b.constant(0, type_.dtype)
            b.fold_over(0, sizes[along], [zero], lambda i, before: [step(replaced(place, along, i), before)])
        elif not axes:
            step(place, b.load(result, replaced(place, along, b.op("max", b.sub(place[along], 1), 0))))
        elif axes[0] == along:
            b.fold_over(0, sizes[along], [], lambda i: visit(replaced(place, along, i), axes[1:]))
        else:
            b.for_each(0, sizes[axes[0]], lambda i: visit(replaced(place, axes[0], i), axes[1:]))
        return []

    visit([b.index(0)] * type_.rank, type_.long_axes)
    return result


def _register_total(op: str, function: Callable[..., Any], running: Callable[..., Any]) -> None:
    @decomposition(function, function.__name__, takes_out=True)
    def total(
        b: Tracer,
        a: Traced,
        axis: Traced = None,
        dtype: Traced = None,
        *,
        keepdims: Traced = False,
        initial: Traced = ...,
        where: Traced = True,
    ) -> Value:
        a = reducible(b, a)
        return reduce_where(b, op, converted(b, a, total_dtype(a, dtype)), axis, keepdims, initial, where)

    @decomposition(running, running.__name__, takes_out=True)
    def running_total(b: Tracer, a: Traced, axis: Traced = None, dtype: Traced = None) -> Value:
        a = reducible(b, a)
        a, axis = (a if rank(a) == 1 else ravel(b, a), 0) if axis is None else (a, axis)
        return scan(b, partial(b.op, op), converted(b, a, total_dtype(a, dtype)), one_axis(axis, rank(a)), op)


def _register_extreme(op: str, *functions: Callable[..., Any]) -> None:
    @decomposition(*functions, op, takes_out=True)
    def extreme(
        b: Tracer,
        a: Traced,
        axis: Traced = None,
        *,
        keepdims: Traced = False,
        initial: Traced = ...,
        where: Traced = True,
    ) -> Value:
        return reduce_where(b, op, reducible(b, a), axis, keepdims, initial, where)

    @decomposition(getattr(np, f"arg{op}"), f"arg{op}")
    def position(b: Tracer, a: Traced, axis: Traced = None, *, keepdims: Traced = False) -> Value:
        a = reducible(b, a)
        if axis is not None:
            return reduce_axes(b, f"arg{op}", a, one_axis(axis, rank(a)), keepdims)
        found = reduce_axes(b, f"arg{op}", a if rank(a) == 1 else ravel(b, a), 0, keepdims)
        return reshape(b, found, [1] * rank(a)) if rank(found) else found


def _register_test(op: str, function: Callable[..., Any]) -> None:
    @decomposition(function, function.__name__, takes_out=True)
    def test(b: Tracer, a: Traced, axis: Traced = None, *, keepdims: Traced = False, where: Traced = True) -> Value:
        if not rank(a) and type(a) not in (tuple, list) and axis is None and where is True:
            return broadcast.element(b, converted(b, a, B8.dtype), [])
        return reduce_where(b, op, converted(b, reducible(b, a), B8.dtype), axis, keepdims, where=where)


_register_total("add", np.sum, np.cumsum)
_register_total("mul", np.prod, np.cumprod)
_register_extreme("min", np.min, np.amin)
_register_extreme("max", np.max, np.amax)
_register_test("mul", np.all)
_register_test("add", np.any)


def _as_floats(b: Tracer, a: Traced, dtype: Traced) -> Value:
    own = dtype_of(a := reducible(b, a))
    default = own if own.kind in "fc" else F64.dtype
    dtype = default if dtype is None else native_dtype(dtype)
    if dtype.kind not in "fc":
        raise Unsupported("a mean in integers is left to NumPy")
    return converted(b, a, dtype)


def _average(b: Tracer, a: Value, axis: Traced, keepdims: Traced, where: Traced, lost: Traced = 0) -> Value:
    total = reduce_where(b, "add", a, axis, keepdims, where=where)
    if where is True:
        count = b.product([b.shape(a)[k] for k in axes_of(axis, rank(a))])
    else:
        count = reduce_axes(b, "add", converted(b, _mask_for(b, a, where), I64.dtype), axis, keepdims)

    counts = pointwise(b, lambda n, less: b.op("sub", b.cast(n, F64.dtype), less), count, converted(b, lost, F64.dtype))
    b.guard(holds_everywhere(b, lambda n: b.op("lt", 0, n), counts))  # NumPy warns of an empty slice

    def divide(x: Value, freedom: Value) -> Value:
        # On CUDA the narrow quotient is the same, for any count up to 2**24.
        wide = dtype_of(a) if b.device == "cuda" else np.promote_types(dtype_of(a), F64.dtype)
        return b.cast(b.op("div", b.cast(x, wide), b.cast(freedom, wide)), dtype_of(a))

    return pointwise(b, divide, total, counts)


@decomposition(np.mean, "mean", takes_out=True)
def mean(
    b: Tracer, a: Traced, axis: Traced = None, dtype: Traced = None, *, keepdims: Traced = False, where: Traced = True
) -> Value:
    if is_half(floats := _as_floats(b, a, dtype)) and dtype is None:
        return converted(b, _average(b, converted(b, floats, F32.dtype), axis, keepdims, where), F16.dtype)
    return _average(b, floats, axis, keepdims, where)


def _register_spread(function: Callable[..., Any], finish: np.ufunc) -> None:
    @decomposition(function, function.__name__, takes_out=True)
    def spread(
        b: Tracer,
        a: Traced,
        axis: Traced = None,
        dtype: Traced = None,
        *,
        ddof: Traced = 0,
        keepdims: Traced = False,
        where: Traced = True,
    ) -> Value:
        if is_array(ddof):
            raise Unsupported("ddof must be a number")
        floats = _as_floats(b, a, dtype)
        deviation = apply_ufunc(b, np.subtract, a, _average(b, floats, axis, axis is not None, where))
        if not has_parts(floats.type):
            squares = converted(b, apply_ufunc(b, np.square, deviation), dtype_of(floats))
        elif dtype is None:
            squares = pointwise(b, lambda z: b.op("add", *(b.op("mul", part, part) for part in b.parts(z))), deviation)
        else:
            raise Unsupported("a spread in a complex dtype is left to NumPy")
        return apply_ufunc(b, finish, _average(b, squares, axis, keepdims, where, ddof))


_register_spread(np.var, np.positive)
_register_spread(np.std, np.sqrt)


@decomposition(np.count_nonzero)
def count_nonzero(b: Tracer, a: Traced, axis: Traced = None, *, keepdims: Traced = False) -> Traced:
    if axis is None and not isinstance(np.count_nonzero([]), np.integer):
        raise Unsupported("this version of NumPy counts in Python ints")
    return reduce_axes(b, "add", converted(b, converted(b, reducible(b, a), B8.dtype), I64.dtype), axis, keepdims)
