"""Transcendental functions with no branches and no calls, so that a loop around them becomes vector instructions.

Each brings its argument into a small interval, evaluates a polynomial there, and mends the special cases with
selects. All are within 4 ulp for every float32 and float64. Importing a family defines its `vector_` intrinsics.
"""

from nbcompiler.runtime.vector_math import exponentials, logarithms, powers, remainders, special, trigonometry  # noqa: F401
