"""Dense layers, normalisation and embedding."""

from typing import Any

import numpy as np

from nbcompiler.library.composite import composite
from nbcompiler.nn.arrays import Array, along


def _affine(x: Any, weight: Any, bias: Any) -> Any:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


@composite
def linear(x: Array, weight: Array, bias: Array | None = None) -> Any:
    """`x @ weight.T + bias`."""
    return _affine(x @ weight.T, None, bias)


@composite
def bilinear(x: Array, y: Array, weight: Array, bias: Array | None = None) -> Any:
    """`x @ weight[k] @ y + bias[k]` for each output k."""
    return _affine((np.tensordot(x, weight, (-1, 1)) * y[..., None, :]).sum(-1), None, bias)


@composite
def batch_norm(
    x: Array,
    mean: Array | None = None,
    variance: Array | None = None,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Any:
    """Normalise each channel by the given statistics, or else by those of this batch."""
    others = (0, *range(2, x.ndim))
    statistics = x.mean(others) if mean is None else mean, x.var(others) if variance is None else variance
    centre, spread, scale, shift = (None if v is None else along(v, 1, x.ndim) for v in (*statistics, weight, bias))
    return _affine((x - centre) / np.sqrt(np.add(spread, eps)), scale, shift)  # type: ignore[arg-type]


@composite
def layer_norm(
    x: Array, weight: Array | None = None, bias: Array | None = None, axes: int = 1, eps: float = 1e-5
) -> Any:
    """Normalise over the last `axes` axes."""
    last = tuple(range(x.ndim - axes, x.ndim))
    centred = x - x.mean(last, keepdims=True)
    return _affine(centred / np.sqrt((centred * centred).mean(last, keepdims=True) + eps), weight, bias)


@composite
def embedding(indices: Array, weight: Array) -> Any:
    """The row of `weight` for each index."""
    return weight[indices]
