"""Layers of neural networks, as composite ops. Arrays are laid out as in PyTorch: (batch, channel, *space)."""

# ruff: noqa: F403

from nbcompiler.library.composite import composite_of
from nbcompiler.library.quantized import QuantizedArray
from nbcompiler.nn.activations import *
from nbcompiler.nn.convolution import *
from nbcompiler.nn.dropout_layers import *
from nbcompiler.nn.layers import *
from nbcompiler.nn.quantisation import *
from nbcompiler.nn.resampling import *

__all__ = sorted(name for name, value in globals().items() if composite_of(value) or value is QuantizedArray)


def __dir__() -> list[str]:
    return __all__
