"""Activation functions, and the softmax family."""

import math
from typing import Any

import numpy as np
import scipy.special

from nbcompiler.library.composite import composite
from nbcompiler.nn.arrays import Array, along


@composite
def relu(x: Array) -> Any:
    """`max(x, 0)`."""
    return np.maximum(x, 0)


@composite
def relu6(x: Array) -> Any:
    """`x` held between 0 and 6."""
    return np.clip(x, 0, 6)


@composite
def leaky_relu(x: Array, negative_slope: float = 0.01) -> Any:
    """`x`, scaled by `negative_slope` where it is negative."""
    return np.where(x > 0, x, x * negative_slope)


@composite
def prelu(x: Array, weight: Array) -> Any:
    """`leaky_relu` with a slope for each channel."""
    return np.where(x > 0, x, x * along(weight, 1, x.ndim))


@composite
def rrelu(x: Array, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Any:
    """`leaky_relu` with slopes between two bounds: drawn from `np.random` while training, and otherwise their mean."""
    if not training:
        return leaky_relu(x, (lower + upper) / 2)
    slopes: Any = np.random.uniform(lower, upper, x.shape)
    return np.where(x > 0, x, x * slopes.astype(x.dtype))


@composite
def threshold(x: Array, threshold: float, value: float) -> Any:
    """`x`, or `value` where it does not exceed the threshold."""
    return np.where(x <= threshold, value, x)


@composite
def hardshrink(x: Array, lambd: float = 0.5) -> Any:
    """`x`, or 0 where it is within `lambd` of 0."""
    return np.where(np.abs(x) <= lambd, 0, x)


@composite
def softshrink(x: Array, lambd: float = 0.5) -> Any:
    """`x`, brought `lambd` closer to 0."""
    return x - np.clip(x, -lambd, lambd)


@composite
def elu(x: Array, alpha: float = 1.0) -> Any:
    """`x`, or `alpha * (exp(x) - 1)` where it is negative."""
    return np.where(x > 0, x, alpha * np.expm1(np.where(x > 0, 0, x)))


@composite
def celu(x: Array, alpha: float = 1.0) -> Any:
    """`x`, or `alpha * (exp(x / alpha) - 1)` where it is negative."""
    return np.where(x > 0, x, alpha * np.expm1(np.where(x > 0, 0, x) / alpha))


@composite
def selu(x: Array) -> Any:
    """The scaled `elu` that keeps a mean of 0 and a variance of 1."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@composite
def gelu(x: Array, approximate: str = "none") -> Any:
    """`x` times the normal distribution function of `x`, exactly or with `approximate="tanh"`."""
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    if approximate != "none":
        raise ValueError(f'approximate must be "none" or "tanh", not {approximate!r}')
    return 0.5 * x * scipy.special.erfc(x * -math.sqrt(0.5))


@composite
def sigmoid(x: Array) -> Any:
    """`1 / (1 + exp(-x))`, without overflow."""
    small = np.exp(np.where(x < 0, x, -x))  # `abs` would have a kink at 0, and the sigmoid has none
    return np.where(x < 0, small, 1) / (1 + small)


@composite
def log_sigmoid(x: Array) -> Any:
    """`log(sigmoid(x))`, without overflow."""
    return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))


@composite
def silu(x: Array) -> Any:
    """`x * sigmoid(x)`."""
    return x * sigmoid(x)


@composite
def glu(x: Array, axis: int = -1) -> Any:
    """The first half of `x` along an axis, times the sigmoid of the second."""
    values, gates = np.split(x, 2, axis)
    return values * sigmoid(gates)


@composite
def softplus(x: Array, beta: float = 1.0) -> Any:
    """`log(1 + exp(beta * x)) / beta`."""
    return -log_sigmoid(x * -beta) / beta


@composite
def softsign(x: Array) -> Any:
    """`x / (1 + |x|)`."""
    return x / (1 + np.abs(x))


@composite
def mish(x: Array) -> Any:
    """`x * tanh(softplus(x))`."""
    return x * np.tanh(softplus(x))


@composite
def hardtanh(x: Array, min_val: float = -1.0, max_val: float = 1.0) -> Any:
    """`x` held between two bounds."""
    return np.clip(x, min_val, max_val)


@composite
def hardsigmoid(x: Array) -> Any:
    """`relu6(x + 3) / 6`."""
    return relu6(x + 3) / 6


@composite
def hardswish(x: Array) -> Any:
    """`x * hardsigmoid(x)`."""
    return x * hardsigmoid(x)


@composite
def softmax(x: Array, axis: int = -1) -> Any:
    """`exp(x)`, scaled to sum to 1 along an axis."""
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


@composite
def log_softmax(x: Array, axis: int = -1) -> Any:
    """`log(softmax(x))`, without underflow."""
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@composite
def logsumexp(x: Array, axis: int = -1, keepdims: bool = False) -> Any:
    """`log(sum(exp(x)))` along an axis, without overflow."""
    top = x.max(axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    return np.log(np.exp(x - top).sum(axis, keepdims=keepdims)) + (top if keepdims else top.squeeze(axis))
