"""Pooling, unpooling and upsampling, over any number of spatial axes."""

import math
from typing import Any

import numpy as np

from nbcompiler.library.composite import composite
from nbcompiler.nn.arrays import Array, Ints, along, in_space, per_axis, windows


def _least(x: Array) -> Any:
    return -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min


def _fractional(x: Array) -> Any:
    """The dtype of a weighted mean of the elements."""
    return np.float64 if x.dtype.kind in "biu" else x.dtype


def _kernel_axes(x: Array) -> tuple[int, ...]:
    return tuple(range(x.ndim, 2 * x.ndim - 2))


@composite
def max_pool(
    x: Array, kernel: Ints, stride: Ints | None = None, padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
) -> Any:
    """The largest element of each window. The stride defaults to the kernel. `ceil_mode` keeps a last, partial one."""
    seen = windows(x, kernel, kernel if stride is None else stride, padding, dilation, _least(x), ceil_mode)
    return seen.max(_kernel_axes(x))


@composite
def max_pool_with_indices(
    x: Array, kernel: Ints, stride: Ints | None = None, padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
) -> tuple[Any, Any]:
    """`max_pool`, and the flat position in space of each maximum."""
    geometry = kernel, kernel if stride is None else stride, padding, dilation
    seen, top = windows(x, *geometry, _least(x), ceil_mode), max_pool(x, *geometry, ceil_mode)
    count = math.prod(x.shape[2:])
    positions = windows(np.arange(count).reshape(1, 1, *x.shape[2:]), *geometry, count, ceil_mode)
    is_top = (seen == np.expand_dims(top, _kernel_axes(x))) | np.isnan(seen)
    return top, np.where(is_top, positions, count).min(_kernel_axes(x))


@composite
def max_unpool(x: Array, indices: Array, size: Ints) -> Any:
    """Zeros of spatial `size`, with each element of `x` at the position that `max_pool_with_indices` gave."""
    lead, space = x.shape[:2], per_axis(size, x)
    result, flat = np.zeros((*lead, math.prod(space)), x.dtype), (*lead, math.prod(x.shape[2:]))
    np.put_along_axis(result, np.ascontiguousarray(indices).reshape(flat), np.ascontiguousarray(x).reshape(flat), 2)
    return result.reshape(*lead, *space)


@composite
def avg_pool(
    x: Array,
    kernel: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    count_include_pad: bool = True,
    ceil_mode: bool = False,
) -> Any:
    """The mean of each window. The stride defaults to the kernel."""

    def totals(values: Any, margins: Any) -> Any:
        seen = windows(values, kernel, kernel if stride is None else stride, margins, 1, 0, ceil_mode)
        return seen.sum(_kernel_axes(x))

    sums = totals(x, padding)
    if not count_include_pad:
        return sums / totals(np.ones((1, 1, *x.shape[2:]), x.dtype), padding)
    if not ceil_mode:
        return sums / math.prod(per_axis(kernel, x))
    # The padding counts, but not what hangs over it.
    padded = [length + 2 * margin for length, margin in zip(x.shape[2:], per_axis(padding, x))]
    counts = totals(np.ones((1, 1, *padded), x.dtype), 0)
    return sums / in_space(counts, [slice(places) for places in sums.shape[2:]])


def _bins(length: int, count: int) -> tuple[Any, Any]:
    """For each of `count` bins over `length` elements, a row of positions from its start on, and its end."""
    numbers = np.arange(count)[:, None]
    starts, ends = numbers * length // count, ((numbers + 1) * length + count - 1) // count
    return starts + np.arange(length // count + 2), ends


@composite
def adaptive_avg_pool(x: Array, size: Ints) -> Any:
    """The means of windows that are chosen to give a result of spatial `size`."""
    for axis, count in enumerate(per_axis(size, x), 2):
        positions, ends = _bins(x.shape[axis], count)
        inside = (positions < ends)[(..., *[None] * (x.ndim - axis - 1))]
        taken = np.where(inside, np.take(x, np.minimum(positions, ends - 1), axis), 0)
        x = taken.sum(axis + 1) / inside.sum(1).astype(_fractional(x))
    return x


@composite
def adaptive_max_pool(x: Array, size: Ints) -> Any:
    """The maxima of windows that are chosen to give a result of spatial `size`."""
    for axis, count in enumerate(per_axis(size, x), 2):
        positions, ends = _bins(x.shape[axis], count)
        x = np.take(x, np.minimum(positions, ends - 1), axis).max(axis + 1)
    return x


def _upsampled_size(x: Array, size: Ints | None, scale: Ints | None) -> tuple[int, ...]:
    if size is not None and scale is None:
        return per_axis(size, x)
    if size is None and scale is not None:
        return tuple(length * factor for length, factor in zip(x.shape[2:], per_axis(scale, x)))
    raise ValueError("give either a size or a scale")


@composite
def upsample_nearest(x: Array, size: Ints | None = None, scale: Ints | None = None) -> Any:
    """Resize to a spatial `size`, or by a whole `scale`, by repeating elements."""
    for axis, count in enumerate(_upsampled_size(x, size, scale), 2):
        x = np.take(x, np.arange(count) * x.shape[axis] // count, axis)
    return x


@composite
def upsample_linear(x: Array, size: Ints | None = None, scale: Ints | None = None, align_corners: bool = False) -> Any:
    """Resize to a spatial `size`, or by a whole `scale`, by linear interpolation along each axis."""
    for axis, count in enumerate(_upsampled_size(x, size, scale), 2):
        length, numbers = x.shape[axis], np.arange(count)
        if align_corners:
            source = numbers * ((length - 1) / max(count - 1, 1))
        else:
            source = np.maximum((numbers + 0.5) * (length / count) - 0.5, 0)
        below = source.astype(np.int64)
        share = along((source - below).astype(_fractional(x)), axis, x.ndim)
        x = np.take(x, below, axis) * (1 - share) + np.take(x, np.minimum(below + 1, length - 1), axis) * share
    return x
