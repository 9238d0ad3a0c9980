"""The ops of the IR, each with its effects and its meaning. Importing this declares them."""

from nbcompiler.ops import arrays, devices, gradients, heap, python, scalars, structure

__all__ = ["arrays", "devices", "gradients", "heap", "python", "scalars", "structure"]
