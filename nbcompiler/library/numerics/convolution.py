"""`np.correlate` and `np.convolve`. Neighbouring results share their taps, so they are summed side by side."""

from __future__ import annotations

from functools import partial

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.library.declare import decomposition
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
    return _slide(b, a, v, mode, is_convolution=False)


@decomposition(np.convolve)
def convolve(b: Tracer, a: Traced, v: Traced, mode: Traced = "full") -> Value:
    return _slide(b, a, v, mode, is_convolution=True)


def _slide(b: Tracer, a: Traced, v: Traced, mode: Traced, is_convolution: bool) -> Value:
    """As in NumPy, the shorter vector gives the taps, and slides along the longer."""
    arrays = [as_array(b, x) if type(x) in (tuple, list) else array_argument(x) for x in (a, v)]
    dtype, mode = common_dtype(arrays), constant(mode, "the mode")
    if any(rank(x) != 1 for x in arrays) or dtype.char not in "fdlq" or mode not in ("valid", "same", "full"):
        raise Unsupported("only vectors of float32, float64 and int64 are native")
    first, second = (converted(b, x, dtype) for x in arrays)
    sizes = [*b.shape(first), *b.shape(second)]
    length, count, is_swapped = b.op("max", *sizes), b.op("min", *sizes), b.op("lt", *sizes)
    b.guard(b.op("lt", 0, count))
    middle, last = b.op("floordiv", count, 2), b.sub(count, 1)
    middle = middle if is_convolution else b.select(is_swapped, b.sub(last, middle), middle)
    before = {"valid": b.index(0), "same": middle, "full": last}[mode]
    size = {"valid": b.sub(length, last), "same": length, "full": b.sub(b.add(*sizes), 1)}[mode]
    signal, taps = b.empty([b.add(size, last)], dtype), b.empty([count], dtype)
    if mode != "valid":  # the zeros before the signal and after it
        places = partial(_beside, b, before, length)
        b.for_each(0, b.sub(b.add(size, last), length), lambda i: b.store(signal, [places(i)], b.constant(0, dtype)))
    swapped, as_given = b.branch(is_swapped).blocks
    with b.before(swapped.end):
        _copy(b, second, signal, before, is_reversed=not is_convolution)
        _copy(b, first, taps, b.index(0), is_reversed=True)
    with b.before(as_given.end):
        _copy(b, first, signal, before, is_reversed=False)
        _copy(b, second, taps, b.index(0), is_reversed=is_convolution)
    return _sums(b, signal, taps, size)


def _beside(b: Tracer, start: Value, length: Value, i: Value) -> Value:
    return b.select(b.op("lt", i, start), i, b.add(i, length))


def _copy(b: Tracer, source: Value, target: Value, start: Value, is_reversed: bool) -> None:
    (length,) = b.shape(source)

    def copy(i: Value) -> None:
        b.store(target, [b.add(i, start)], b.load(source, [b.sub(b.sub(length, 1), i) if is_reversed else i]))

    b.for_each(0, length, copy)


def _sums(b: Tracer, signal: Value, taps: Value, size: Value) -> Value:
    dtype, (count,) = dtype_of(signal), b.shape(taps)
    wide = np.promote_types(dtype, np.float64) if dtype.kind == "f" else dtype
    zero = b.constant(0, wide)

    def result(at: Indices) -> Value:
        def add_tap(k: Value, part: Value) -> list[Value]:
            factors = b.load(signal, [b.add(at[0], k)]), b.load(taps, [k])
            return [b.op("add", part, b.op("mul", *(b.cast(x, wide) for x in factors)))]

        def add_block(number: Value, total: Value) -> list[Value]:
            first, length = b.strip(0, count, TAPS_IN_A_BLOCK, number)
            return [b.op("add", total, *b.fold_over(first, b.add(first, length), [zero], add_tap))]

        return b.cast(b.fold_over(0, b.count_strips(0, count, TAPS_IN_A_BLOCK), [zero], add_block)[0], dtype)

    results = b.map([size], result, sweep=True)
    # An infinite tap meets the zeros beyond the ends, and in this order a sum may overflow where NumPy's does not.
    b.guard(holds_everywhere(b, partial(is_finite, b), results))
    return results
