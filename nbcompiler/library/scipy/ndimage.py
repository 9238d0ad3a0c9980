"""The linear filters of `scipy.ndimage`. As SciPy does, each sums in float64, and rounds after each axis.

The terms are added in SciPy's order. A window that reaches further than the array is long is left to Python.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import ndimage

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64, I64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numerics.stencils import OUTSIDE, Element, Margins, extended, is_unrolled, moved, sum_of_taps
from nbcompiler.library.numpy.arguments import array_argument, axes_of, one_axis, rank, sizes_of
from nbcompiler.library.numpy.broadcast import converted, holds_everywhere, into
from nbcompiler.library.numpy.creation import as_array, copied
from nbcompiler.library.tracing.queries import constant, is_complex, python_class
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Indices, replaced

MODES = {mode: mode for mode in OUTSIDE} | {"grid-wrap": "wrap", "grid-constant": "constant", "grid-mirror": "reflect"}
LEAST_WEIGHT, LEAST_SIGMA = sys.float_info.epsilon, 1e-15
"""SciPy skips a weight, or an axis, that has no more than these."""
WIDEST_READ_IN_PLACE = 2
"""Edges are not vectorised, so a window of a greater radius reads a padded copy."""


def _image(x: Traced, kinds: str = "f") -> Value:
    if not rank(array_argument(x)) or dtype_of(x).kind not in kinds:
        raise Unsupported(f"an array of {dtype_of(x)} with {rank(x)} axes is filtered by SciPy")
    return array_argument(x)


def _real(b: Tracer, x: Traced) -> Value:
    """One of Python's numbers, or a float64."""
    if rank(x) or is_complex(x) or not (python_class(x) or isinstance(x, Value | np.float64 | np.int64)):
        raise Unsupported("a real number is needed here")
    if isinstance(x, Value) and x.type not in (F64, I64):
        raise Unsupported("a number in double precision is needed here")
    return converted(b, x, F64.dtype)


def _for_axes(x: Traced, count: int) -> Sequence[Traced]:
    """An option that is given once, or for each axis."""
    options = x if type(x) in (tuple, list) else [x] * count
    if len(options) != count or any(type(option) in (tuple, list) for option in options):
        raise Unsupported("an option needs one value, or one for each axis")
    return options


def _extended(b: Tracer, x: Value, mode: Traced, cval: Traced, margins: Margins, is_stored: bool) -> Element:
    if constant(mode, "the mode") not in MODES:
        raise Unsupported(f"{mode!r} is not a mode")
    return extended(b, x, F64.dtype, MODES[mode], _real(b, cval), margins, is_stored)


def _margins(b: Tracer, length: Value, origin: Value) -> tuple[Value, Value]:
    b.guard(b.op("lt", -(2**31), origin), b.op("lt", origin, 2**31), b.op("lt", 0, length), b.op("lt", length, 2**31))
    b.guard(b.op("index::within", before := b.add(b.op("shr", length, 1), origin), length))
    return before, b.sub(b.sub(length, 1), before)


def _delivered(b: Tracer, result: Value, output: Traced) -> Value:
    return result if output is None else into(b, output, result)


def _declared(function: Callable[..., Any]) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    return decomposition(function, kind=f"scipy::ndimage.{function.__name__}")


def _declare_correlation(function: Callable[..., Any], is_flipped: bool) -> None:
    @_declared(function)
    def correlate(
        b: Tracer,
        input: Traced,
        weights: Traced,
        output: Traced = None,
        mode: Traced = "reflect",
        cval: Traced = 0.0,
        origin: Traced = 0,
    ) -> Value:
        x, window = _image(input, "iuf"), _image(as_array(b, weights), "biuf")
        if rank(window) != rank(x):
            raise Unsupported("the weights need as many axes as the array")
        taps, origins = b.shape(window), sizes_of(b, _for_axes(origin, rank(x)))
        margins = [_margins(b, *pair) for pair in zip(taps, origins)]
        margins = [(after, before) for before, after in margins] if is_flipped else margins
        read = _extended(b, x, mode, cval, dict(enumerate(margins)), is_stored=not is_unrolled(taps))

        def weight(tap: Indices) -> Value:
            place = [b.sub(b.sub(n, 1), k) for k, n in zip(tap, taps)] if is_flipped else tap
            return b.cast(b.load(window, place), F64.dtype)

        def term(tap: Indices, at: Indices) -> Value:
            return b.op("mul", read([b.add(i, b.sub(k, pair[0])) for i, k, pair in zip(at, tap, margins)]), weight(tap))

        def is_used(tap: Indices) -> Value:
            """A weight of zero has a derivative all the same."""
            return b.flag(True) if b.is_for_gradient else b.op("lt", LEAST_WEIGHT, b.op("abs", weight(tap)))

        sums = sum_of_taps(b, b.shape(x), F64.dtype, lambda _: b.constant(0, F64.dtype), taps, term, is_used)
        if dtype_of(x).kind != "f":
            least, most = np.iinfo(dtype_of(x)).min, np.iinfo(dtype_of(x)).max
            b.guard(holds_everywhere(b, lambda s: b.all(b.op("le", least, s), b.op("lt", s, most + 1)), sums))
        return _delivered(b, converted(b, sums, dtype_of(x)), output)


_declare_correlation(ndimage.correlate, is_flipped=False)
_declare_correlation(ndimage.convolve, is_flipped=True)


def _symmetric(
    b: Tracer, x: Value, axis: int, radius: Value, weight: Callable[[Value], Value], mode: Traced, cval: Traced
) -> Value:
    """A window with `weight(k)` at a distance k either way. The centre comes first, then the pairs from outside."""
    is_wide = not radius.is_constant or radius.constant > WIDEST_READ_IN_PLACE
    read = _extended(b, x, mode, cval, {axis: (radius, radius)}, is_stored=is_wide)

    def pair(tap: Indices, at: Indices) -> Value:
        distance = b.sub(radius, tap[0])
        both = b.op("add", read(moved(b, at, axis, b.sub(0, distance))), read(moved(b, at, axis, distance)))
        return b.op("mul", both, weight(distance))

    def centre(at: Indices) -> Value:
        return b.op("mul", read(at) if is_wide else b.cast(b.load(x, at), F64.dtype), weight(b.index(0)))

    return converted(b, sum_of_taps(b, b.shape(x), F64.dtype, centre, [radius], pair), dtype_of(x))


@_declared(ndimage.laplace)
def laplace(b: Tracer, input: Traced, *, mode: Traced = "reflect", cval: Traced = 0.0) -> Value:
    def weight(distance: Value) -> Value:
        return b.constant(1 if distance.constant else -2, F64.dtype)

    x = _image(input)
    first, *others = (
        _symmetric(b, x, k, b.index(1), weight, own, cval) for k, own in enumerate(_for_axes(mode, rank(x)))
    )
    return b.map(
        b.shape(x), lambda at: reduce(lambda sum_, part: b.op("add", sum_, b.load(part, at)), others, b.load(first, at))
    )


def _blurred(b: Tracer, x: Value, axis: int, sigma: Value, truncate: Traced, mode: Traced, cval: Traced) -> Value:
    reach = b.op("add", b.op("mul", _real(b, truncate), sigma), 0.5)
    b.guard(b.op("lt", LEAST_SIGMA, sigma), b.op("le", 0, reach), b.op("lt", reach, 2**31))
    radius, scale = b.cast(reach, I64.dtype), b.op("div", -0.5, b.op("mul", sigma, sigma))
    b.guard(b.op("le", radius, b.shape(x)[axis]))

    def height(at: Indices) -> Value:
        return b.op("exp", b.op("mul", scale, b.cast(b.mul(*[b.sub(at[0], radius)] * 2), F64.dtype)))

    bell = b.map([b.add(b.mul(radius, 2), 1)], height)
    total = b.reduce("add", b.shape(bell), lambda at: b.load(bell, at))
    weights = b.map([b.add(radius, 1)], lambda at: b.op("div", b.load(bell, [b.add(at[0], radius)]), total))
    return _symmetric(b, x, axis, radius, lambda distance: b.load(weights, [distance]), mode, cval)


@_declared(ndimage.gaussian_filter1d)
def gaussian_filter1d(
    b: Tracer,
    input: Traced,
    sigma: Traced,
    axis: Traced = -1,
    *,
    mode: Traced = "reflect",
    cval: Traced = 0.0,
    truncate: Traced = 4.0,
) -> Value:
    return _blurred(b, _image(input), one_axis(axis, rank(input)), _real(b, sigma), truncate, mode, cval)


@_declared(ndimage.gaussian_filter)
def gaussian_filter(
    b: Tracer,
    input: Traced,
    sigma: Traced,
    *,
    output: Traced = None,
    mode: Traced = "reflect",
    cval: Traced = 0.0,
    truncate: Traced = 4.0,
    axes: Traced = None,
) -> Value:
    x = _image(input)
    numbers = axes_of(axes, rank(x))
    for axis, width, own in zip(numbers, *(_for_axes(option, len(numbers)) for option in (sigma, mode))):
        if not (spread := _real(b, width)).is_constant or spread.constant > LEAST_SIGMA:
            x = _blurred(b, x, axis, spread, truncate, own, cval)
    return _delivered(b, copied(b, x, dtype_of(x), "C") if x is input else x, output)


def _running_mean(b: Tracer, x: Value, axis: int, size: Value, origin: Value, mode: Traced, cval: Traced) -> Value:
    """Each sum is the one before, less the item that leaves and plus the one that enters, so a NaN stays in it."""
    before, after = _margins(b, size, origin)
    read = _extended(b, x, mode, cval, {axis: (before, after)}, is_stored=True)
    sizes, sums, inner = b.shape(x), b.empty(b.shape(x), F64.dtype), range(axis + 1, rank(x))
    b.is_batch = True

    def first_sum(at: Indices) -> Value:
        def add(k: Value, total: Value) -> list[Value]:
            return [b.op("add", total, read(replaced(at, axis, b.sub(k, before))))]

        b.store(sums, at, total := b.fold_over(0, size, [b.constant(0, F64.dtype)], add)[0])
        return total

    def next_sum(at: Indices, total: Value) -> Value:
        change = b.op("sub", read(moved(b, at, axis, after)), read(moved(b, at, axis, b.sub(-1, before))))
        b.store(sums, at, total := b.op("add", total, change))
        return total

    def next_plane(outer: Indices, i: Value) -> list[Value]:
        at = replaced(outer, axis, i)
        b.for_all(sizes, inner, lambda own: next_sum(own, b.load(sums, moved(b, own, axis, -1))), at)
        return []

    def along_axis(outer: Indices) -> None:
        if inner:
            b.for_all(sizes, inner, first_sum, outer)
            b.fold_over(1, sizes[axis], [], lambda i: next_plane(outer, i))
        else:
            b.fold_over(1, sizes[axis], [first_sum(outer)], lambda i, sum_: [next_sum(replaced(outer, axis, i), sum_)])

    b.for_all(sizes, range(axis), along_axis)
    return b.map(sizes, lambda at: b.cast(b.op("div", b.load(sums, at), b.cast(size, F64.dtype)), dtype_of(x)))


@_declared(ndimage.uniform_filter1d)
def uniform_filter1d(
    b: Tracer,
    input: Traced,
    size: Traced,
    axis: Traced = -1,
    *,
    mode: Traced = "reflect",
    cval: Traced = 0.0,
    origin: Traced = 0,
) -> Value:
    length, shift = sizes_of(b, (size, origin))
    return _running_mean(b, _image(input), one_axis(axis, rank(input)), length, shift, mode, cval)


@_declared(ndimage.uniform_filter)
def uniform_filter(
    b: Tracer,
    input: Traced,
    size: Traced = 3,
    output: Traced = None,
    mode: Traced = "reflect",
    cval: Traced = 0.0,
    origin: Traced = 0,
    *,
    axes: Traced = None,
) -> Value:
    x = _image(input)
    numbers = axes_of(axes, rank(x))
    lengths, origins = (sizes_of(b, _for_axes(option, len(numbers))) for option in (size, origin))
    for axis, length, shift, own in zip(numbers, lengths, origins, _for_axes(mode, len(numbers))):
        if not length.is_constant or length.constant > 1:
            b.guard(b.op("lt", 1, length))
            x = _running_mean(b, x, axis, length, shift, own, cval)
    return _delivered(b, copied(b, x, dtype_of(x), "C") if x is input else x, output)
