"""`np.correlate` and `np.convolve`. Neighbouring results share their taps, so they are summed side by side."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.library.declare import decomposition
from nbcompiler.library.formulas import formula
from nbcompiler.library.numpy.arguments import array_argument, rank
from nbcompiler.library.numpy.broadcast import converted, holds_everywhere
from nbcompiler.library.numpy.creation import as_array
from nbcompiler.library.numpy.element_math import is_finite
from nbcompiler.library.numpy.ufuncs import common_dtype
from nbcompiler.library.tracing.queries import constant
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Indices

TAPS_IN_A_BLOCK = 32
"""Blocks are summed apart, and in float64, so that a long filter is as accurate as a dot product in BLAS."""


@decomposition(np.correlate)
def correlate(b: Tracer, a: Traced, v: Traced, mode: Traced = "valid") -> Value:
    arrays = [as_array(b, x) if type(x) in (tuple, list) else array_argument(x) for x in (a, v)]
    dtype, mode = common_dtype(arrays), constant(mode, "the mode")
    if any(rank(x) != 1 for x in arrays) or dtype.char not in "fdlq" or mode not in ("valid", "same", "full"):
        raise Unsupported("only vectors of float32, float64 and int64 are native")
    signal, taps = (converted(b, x, dtype) for x in arrays)
    (length,), (count,) = b.shape(signal), b.shape(taps)
    b.guard(b.op("lt", 0, count), b.op("le", count, length))
    before = {"valid": b.index(0), "same": b.op("floordiv", count, 2), "full": b.sub(count, 1)}[mode]
    size = {"valid": b.add(b.sub(length, count), 1), "same": length, "full": b.add(length, before)}[mode]
    if mode != "valid":
        signal = _padded(b, signal, before, b.add(size, b.sub(count, 1)))
    wide = np.promote_types(dtype, np.float64) if dtype.kind == "f" else dtype
    zero = b.constant(0, wide)

    def result(at: Indices) -> Value:
        def add_tap(k: Value, part: Value) -> list[Value]:
            factors = b.load(signal, [b.add(at[0], k)]), b.load(taps, [k])
            return [b.op("add", part, b.op("mul", *(b.cast(x, wide) for x in factors)))]

        def add_block(number: Value, total: Value) -> list[Value]:
            first, length = b.strip(0, count, TAPS_IN_A_BLOCK, number)
            return [b.op("add", total, *b.fold_over(first, b.add(first, length), [zero], add_tap))]

        return b.cast(*b.fold_over(0, b.count_strips(0, count, TAPS_IN_A_BLOCK), [zero], add_block), dtype)

    results = b.map([size], result, sweep=True)
    # An infinite tap meets the zeros beyond the ends, and in this order a sum may overflow where NumPy's does not.
    b.guard(holds_everywhere(b, partial(is_finite, b), results))
    return results


def _padded(b: Tracer, signal: Value, before: Value, size: Value) -> Value:
    padded = b.empty([size], dtype_of(signal), zeroed=True)
    b.for_each(0, b.shape(signal)[0], lambda i: b.store(padded, [b.add(i, before)], b.load(signal, [i])))
    return padded


@formula(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    return np.correlate(a, np.asarray(v)[::-1], mode)
