"""The ops of the IR, and the reference interpreter that says what they mean. Importing this declares them."""

from nbcompiler.ops import arrays, devices, heap, python, scalars, structure

__all__ = ["arrays", "devices", "heap", "python", "scalars", "structure"]
