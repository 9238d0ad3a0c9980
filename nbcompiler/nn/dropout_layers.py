"""Dropout, of elements or of whole channels. The draws come from `np.random`."""

import math
from typing import Any

import numpy as np

from nbcompiler.library.composite import composite
from nbcompiler.nn.arrays import Array


def _channels(x: Any) -> tuple[int, ...]:
    if x.ndim < 2:
        raise ValueError(f"an array of (batch, channel, *space) is needed, not one of {x.ndim} axes")
    return (*x.shape[:2], *[1] * (x.ndim - 2))


def _zeroed(x: Any, p: float, draws: Any) -> Any:
    return np.where(np.random.random(draws) >= p, x / (1 - p + (p == 1)), 0)  # so that p = 1 divides by 1


def _saturated(x: Any, p: float, draws: Any) -> Any:
    floor = -1.7580993408473766  # the least value of `selu`
    gain = (p < 1) / math.sqrt((floor * floor * p + 1) * (1 - p + (p == 1)))
    return np.where(np.random.random(draws) >= p, x, floor) * gain - floor * gain * p


@composite
def dropout(x: Array, p: float = 0.5, training: bool = True) -> Any:
    """Zero each element with probability `p`, and scale the rest to keep the mean."""
    return _zeroed(x, p, x.shape) if training else x


@composite
def feature_dropout(x: Array, p: float = 0.5, training: bool = True) -> Any:
    """`dropout` of whole channels."""
    return _zeroed(x, p, _channels(x)) if training else x


@composite
def alpha_dropout(x: Array, p: float = 0.5, training: bool = False) -> Any:
    """Set each element to the least value of `selu` with probability `p`, and keep the mean and the variance."""
    return _saturated(x, p, x.shape) if training else x


@composite
def feature_alpha_dropout(x: Array, p: float = 0.5, training: bool = False) -> Any:
    """`alpha_dropout` of whole channels."""
    return _saturated(x, p, _channels(x)) if training else x
