"""Affine int8 quantisation: the integer q stands for `scale * (q - zero_point)`."""

from typing import Any

import numpy as np

from nbcompiler.library.composite import composite
from nbcompiler.library.quantized import QuantizedArray
from nbcompiler.nn.arrays import Array, Ints, along
from nbcompiler.nn.convolution import conv
from nbcompiler.nn.layers import linear


@composite
def activation_range(activation: str, scale: float, zero_point: int = 0) -> tuple[Any, Any]:
    """The least and the greatest int8 that an activation allows: "none", "relu", "relu6" or "relu_n1_to_1"."""
    ranges = {"none": (-np.inf, np.inf), "relu": (0.0, np.inf), "relu6": (0.0, 6.0), "relu_n1_to_1": (-1.0, 1.0)}
    if activation not in ranges:
        raise ValueError(f"the activation must be one of {', '.join(ranges)}, not {activation!r}")
    low, high = (np.clip(np.rint(bound / scale) + zero_point, -128, 127) for bound in ranges[activation])
    return low.astype(np.int8), high.astype(np.int8)


def _to_int8(steps: Any, scale: float, zero_point: int, activation: str) -> Any:
    """Round a count of steps, half to even, and hold it to what both int8 and the activation allow."""
    low, high = activation_range(activation, scale, zero_point)
    return np.clip(np.rint(steps) + zero_point, low, high).astype(np.int8)


@composite
def quantize(x: Array, scale: float, zero_point: int = 0, activation: str = "none") -> Any:
    """Floats as bare int8, within the range of an activation."""
    return _to_int8(x / scale, scale, zero_point, activation)


@composite
def dequantize(q: Array, scale: float, zero_point: int = 0) -> Any:
    """The float32 values that bare integers stand for."""
    return (q.astype(np.float32) - zero_point) * scale


@composite
def rescale(
    q: Array, scale: float, zero_point: int, new_scale: float, new_zero_point: int = 0, activation: str = "none"
) -> Any:
    """Bare integers, such as an int32 accumulator, as int8 with another scale and zero point."""
    return _to_int8((q.astype(np.float64) - zero_point) * (scale / new_scale), new_scale, new_zero_point, activation)


@composite
def quantize_per_tensor(x: Array, scale: float, zero_point: int = 0, activation: str = "none") -> QuantizedArray:
    """Floats as int8 that carry one scale and one zero point."""
    return QuantizedArray(quantize(x, scale, zero_point, activation), scale, zero_point)


@composite
def quantize_per_channel(x: Array, scales: Array, zero_points: Array, axis: int = 0) -> QuantizedArray:
    """Floats as int8 that carry a scale and a zero point for each place along an axis."""
    scale, zero_point = (along(vector.copy(), range(x.ndim)[axis], x.ndim) for vector in (scales, zero_points))
    steps = np.rint(x / scale.astype(x.dtype)) + zero_point.astype(x.dtype)
    return QuantizedArray(np.clip(steps, -128, 127).astype(np.int8), scale, zero_point)


@composite
def raw_data(q: QuantizedArray) -> Any:
    """The integers."""
    return q.raw


@composite
def quantization_params(q: QuantizedArray) -> tuple[Any, Any]:
    """The scale and the zero point."""
    return q.scale, q.zero_point


def _steps(q: QuantizedArray) -> Any:
    return q.raw.astype(np.int32) - np.asarray(q.zero_point).astype(np.int32)


def _single(x: Any) -> Any:
    return np.asarray(x).astype(np.float32)


@composite
def real_values(q: QuantizedArray) -> Any:
    """The float32 values that the integers stand for."""
    return _steps(q).astype(np.float32) * _single(q.scale)


@composite
def scale_factor(x: QuantizedArray, weight: QuantizedArray, scale: float = 1.0) -> Any:
    """What turns sums of products of the two into steps of `scale`: a float32, or one for each channel of `weight`."""
    own, each = _single(x.scale), _single(weight.scale)
    if own.ndim or each.ndim not in (0, weight.raw.ndim):
        raise ValueError("only the weight may be quantised for each channel, and along its first axis")
    return own * (each.reshape(each.shape[0]) if each.ndim else each) / _single(scale)


def _requantized(
    sums: Any,
    axis: int,
    x: QuantizedArray,
    weight: QuantizedArray,
    bias: Any,
    scale: float,
    zero_point: int,
    activation: str,
) -> QuantizedArray:
    """The int32 sums of products, whose channels lie along `axis`, with a bias of floats."""

    def by_channel(values: Any) -> Any:
        return along(values, axis, sums.ndim) if values.ndim else values

    totals = sums.astype(np.float32)
    if bias is not None:
        totals = totals + by_channel(_single(bias) / scale_factor(x, weight))
    steps = totals * by_channel(scale_factor(x, weight, scale))
    return QuantizedArray(_to_int8(steps, scale, zero_point, activation), scale, zero_point)


@composite
def quantized_linear(
    x: QuantizedArray,
    weight: QuantizedArray,
    bias: Array | None,
    scale: float,
    zero_point: int = 0,
    activation: str = "none",
) -> QuantizedArray:
    """`linear` on integers, summed in int32. The result has this scale and zero point."""
    sums = linear(_steps(x), _steps(weight))
    return _requantized(sums, sums.ndim - 1, x, weight, bias, scale, zero_point, activation)


@composite
def quantized_conv(
    x: QuantizedArray,
    weight: QuantizedArray,
    bias: Array | None,
    scale: float,
    zero_point: int = 0,
    activation: str = "none",
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> QuantizedArray:
    """`conv` on integers, summed in int32. The result has this scale and zero point."""
    sums = conv(_steps(x), _steps(weight), None, stride, padding, dilation, groups)
    return _requantized(sums, 1, x, weight, bias, scale, zero_point, activation)
