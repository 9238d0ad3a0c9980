"""Routines on the words of the native heap, which know nothing of types.

They are plain Python, in the subset that `runtime/jit/reader.py` takes. Numba compiles each once, or inlines it if it
is a `heap::query`, and the reference interpreter runs them as they are.
"""
