"""Where NumPy's loops on float16 differ from those on wider floats, beyond their precision."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F16, F32
from nbcompiler.library.numpy.element_math import or_second
from nbcompiler.library.tracing.queries import items_in
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of

KEEP_THE_FIRST = (np.minimum, np.maximum, np.fmin, np.fmax)
"""Of two zeros these give the first if they are halves, on any processor."""
ROOTS_FOR_ANY_SCALAR = bool(np.signbit(np.array([-0.0], np.float16) ** np.float16(0.5))[0])
"""Whether `**` takes a root of halves even if its 0.5 is a half too, as it does in an older NumPy."""
HAVE_NO_HALVES = ("numpy.fft", "numpy.linalg", "scipy.")
"""The routines of these modules refuse halves or widen them, each in its own way."""


def is_half(x: Traced) -> bool:
    return isinstance(x, Value) and dtype_of(x) == F16.dtype


def refuse_halves(function: object, operands: Iterable[Traced]) -> None:
    """Leave halves to a routine that has no loop for them. A norm is only ufuncs, which do."""
    lacks_them = str(getattr(function, "__module__", "")).startswith(HAVE_NO_HALVES) and function is not np.linalg.norm
    if lacks_them and any(isinstance(x, np.float16) or is_half(x) for x in items_in(list(operands))):
        raise Unsupported("this routine has no loop for float16")


def on_halves(b: Tracer, ufunc: np.ufunc, element: Callable[..., Value], *operands: Value) -> Value:
    """One element of a ufunc. However many steps it has, they are taken in float32, and the result is rounded once."""
    if ufunc is np.nextafter:
        raise Unsupported("the neighbour of a half is left to NumPy")
    singles = [b.cast(x, F32.dtype) for x in operands]
    if ufunc in KEEP_THE_FIRST:
        result = or_second(b, element(b, *singles[::-1]), *singles[::-1])
    else:
        result = element(b, *singles)
    return b.cast(result, F16.dtype) if result.type == F32 else result
