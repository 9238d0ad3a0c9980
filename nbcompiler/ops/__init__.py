"""The ops of the IR, each with its effects and its meaning. Importing this declares them."""

from nbcompiler.ops import arrays, devices, heap, python, scalars, structure

__all__ = ["arrays", "devices", "heap", "python", "scalars", "structure"]
