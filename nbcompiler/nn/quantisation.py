"""Affine int8 quantisation: the integer q stands for `scale * (q - zero_point)`."""

from typing import Any

import numpy as np

from nbcompiler.library.composite import composite
from nbcompiler.nn.arrays import Array


def _to_int8(steps: Any, scale: float, zero_point: int, activation: str) -> Any:
    """Round a count of steps, half to even, and hold it to what both int8 and the activation allow."""
    ranges = {"none": (-np.inf, np.inf), "relu": (0.0, np.inf), "relu6": (0.0, 6.0), "relu_n1_to_1": (-1.0, 1.0)}
    if activation not in ranges:
        raise ValueError(f"the activation must be one of {', '.join(ranges)}, not {activation!r}")
    low, high = (np.rint(bound / scale).astype(steps.dtype) for bound in ranges[activation])
    return np.clip(np.clip(np.rint(steps), low, high) + zero_point, -128, 127).astype(np.int8)


@composite
def quantize(x: Array, scale: float, zero_point: int = 0, activation: str = "none") -> Any:
    """Floats as int8. The activation is "none", "relu", "relu6" or "relu_n1_to_1"."""
    return _to_int8(x / scale, scale, zero_point, activation)


@composite
def dequantize(q: Array, scale: float, zero_point: int = 0) -> Any:
    """The float32 values that integers stand for."""
    return (q.astype(np.float32) - zero_point) * scale


@composite
def rescale(
    q: Array, scale: float, zero_point: int, new_scale: float, new_zero_point: int = 0, activation: str = "none"
) -> Any:
    """Integers, such as an int32 accumulator, as int8 with another scale and zero point."""
    return _to_int8((q.astype(np.float64) - zero_point) * (scale / new_scale), new_scale, new_zero_point, activation)
