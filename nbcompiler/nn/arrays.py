"""What the layers share: their types, and arrays laid out as (batch, channel, *space)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Array = np.ndarray[Any, Any]
Ints = int | tuple[int, ...] | list[int]
"""A number for each spatial axis, or one for all."""


def per_axis(numbers: Ints, x: Any) -> tuple[int, ...]:
    count: int = x.ndim - 2
    if count < 1:
        raise ValueError(f"an array of (batch, channel, *space) is needed, not one of {x.ndim} axes")
    if not isinstance(numbers, (tuple, list)):
        return (numbers,) * count
    if len(numbers) != count:
        raise ValueError(f"{count} spatial axes need {count} numbers, not {len(numbers)}")
    return tuple(numbers)


def along(vector: Any, axis: int, ndim: int) -> Any:
    """A vector that broadcasts along one axis of `ndim`."""
    return vector[(slice(None), *[None] * (ndim - axis - 1))]


def in_space(x: Any, parts: Sequence[slice]) -> Any:
    return x[(slice(None), slice(None), *parts)]


def windows(
    x: Any, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, fill: Any = 0, ceil_mode: bool = False
) -> Any:
    """What the kernel sees at each of its places, as (batch, channel, *places, *kernel).

    With `ceil_mode` the last window may hang over the end, so long as it starts before the padding there.
    """
    margins, steps, gaps = per_axis(padding, x), per_axis(stride, x), per_axis(dilation, x)
    ends = [length + margin if ceil_mode else None for length, margin in zip(x.shape[2:], margins)]
    if ceil_mode or any(margins):
        widths = [(margin, margin + step - 1 if ceil_mode else margin) for margin, step in zip(margins, steps)]
        x = np.pad(x, [(0, 0), (0, 0), *widths], constant_values=fill)
    reach = tuple(gap * (size - 1) + 1 for size, gap in zip(per_axis(kernel, x), gaps))
    every = sliding_window_view(x, reach, tuple(range(2, x.ndim)))
    places = [slice(None, end, step) for end, step in zip(ends, steps)]
    return in_space(every, [*places, *[slice(None, None, gap) for gap in gaps]])
