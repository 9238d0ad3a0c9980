"""Convolution and its transpose, over any number of spatial axes."""

import math
from typing import Any

import numpy as np

from nbcompiler.library.composite import composite
from nbcompiler.nn.arrays import Array, Ints, along, in_space, per_axis, windows


@composite
def conv(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Any:
    """Correlate (batch, in, *space) with a weight of (out, in / groups, *kernel)."""
    seen = windows(x, weight.shape[2:], stride, padding, dilation)
    batch, outputs, places = x.shape[0], weight.shape[0], seen.shape[2 : x.ndim]
    depth = math.prod(weight.shape[1:])
    # With each window as a column, a group is one matrix product.
    columns = seen.transpose(0, 1, *range(x.ndim, seen.ndim), *range(2, x.ndim)).copy()
    filters = np.ascontiguousarray(weight).reshape(groups, outputs // groups, depth)
    result = (filters @ columns.reshape(batch, groups, depth, math.prod(places))).reshape(batch, outputs, *places)
    return result if bias is None else result + along(bias, 1, x.ndim)


@composite
def conv_transpose(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Any:
    """The transpose of `conv`, for a weight of (in, out / groups, *kernel)."""
    (inputs, outputs, *kernel), steps = weight.shape, per_axis(stride, x)
    margins = [gap * (size - 1) for size, gap in zip(kernel, per_axis(dilation, x))]
    spans = [(size - 1) * step + 1 for size, step in zip(x.shape[2:], steps)]
    sizes = [span + 2 * margin + extra for span, margin, extra in zip(spans, margins, per_axis(output_padding, x))]
    spread = np.zeros((*x.shape[:2], *sizes), x.dtype)
    in_space(spread, [slice(margin, margin + span, step) for margin, span, step in zip(margins, spans, steps)])[...] = x
    cropped = in_space(spread, [slice(cut, -cut or None) for cut in per_axis(padding, x)])

    grouped = np.flip(weight, tuple(range(2, x.ndim))).copy().reshape(groups, inputs // groups, outputs, *kernel)
    filters = grouped.swapaxes(1, 2).copy().reshape(groups * outputs, inputs // groups, *kernel)
    return conv(cropped, filters, bias, dilation=dilation, groups=groups)


@composite
def conv_tbc(x: Array, weight: Array, bias: Array | None = None, padding: int = 0) -> Any:
    """Correlate (time, batch, in) along time with a weight of (kernel, in, out)."""
    return conv(x.transpose(1, 2, 0), weight.transpose(2, 1, 0), bias, padding=padding).transpose(2, 0, 1).copy()
