"""`np.bincount` and `np.histogram`, as scatters into which the work that finds each bin can be fused."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64, I64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.formulas import fixed, formula, require, whole_number
from nbcompiler.library.numerics import gpu_scans
from nbcompiler.library.numpy.arguments import array_argument, rank
from nbcompiler.library.numpy.broadcast import converted, pointwise, same_size
from nbcompiler.library.numpy.creation import checked_sizes
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.rules import Rule
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of

ITEMS_IN_A_BLOCK, FEWEST_BLOCKS, ITEMS_FOR_A_BIN = 256, 64, 16
"""A chunk of a histogram has so many blocks, and more if its counts would otherwise take much space beside it."""


@decomposition(np.bincount, is_sized_by_data=True)
def bincount(b: Tracer, x: Traced, /, weights: Traced = None, minlength: Traced = 0) -> Value:
    arrays = [array_argument(array) for array in ([x] if weights is None else [x, weights])]
    if any(rank(array) != 1 or not np.can_cast(dtype_of(array), to) for array, to in zip(arrays, (np.int64, float))):
        raise Unsupported("only vectors of integers are counted natively, with real weights")
    count, (least,) = same_size(b, [b.shape(array)[0] for array in arrays]), checked_sizes(b, [minlength])
    b.guard(b.op("lt", 0, count))
    lowest, highest = (b.cast(b.reduce(op, [count], lambda k: b.load(x, k)), I64.dtype) for op in ("min", "max"))
    b.guard(b.op("le", 0, lowest), b.op("lt", highest, 2**36))
    size = b.op("max", b.add(highest, 1), least)
    totals = b.empty([size], I64.dtype if weights is None else F64.dtype, zeroed=True)
    amounts = None if weights is None else converted(b, weights, F64.dtype)

    def add(k: Value) -> list[Value]:
        place = [b.cast(b.load(x, [k]), I64.dtype)]
        b.store(totals, place, b.op("add", b.load(totals, place), b.load(amounts, [k]) if amounts else 1))
        return []

    if b.device == "cuda" and weights is None:
        ones = b.map([count], lambda _: b.index(1))
        gpu_scans.scatter(b, totals, lambda at: [b.cast(b.load(x, at), I64.dtype)], ones, "add", is_uniform=True)
    else:
        b.fold_over(0, count, [], add)
    return totals


@formula(np.histogram, needs_loop=True)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    x = a if a.ndim == 1 else a.ravel()
    given = np.asarray(bins)
    if weights is not None:
        if given.ndim or weights.dtype != np.float64 or weights.ndim != a.ndim:
            raise NotImplementedError("only weights of float64 in equal bins are native")
        require(*(own == size for own, size in zip(weights.shape, a.shape)))
        weights = weights if a.ndim == 1 else weights.ravel()
    places, edges = _between_edges(x, given) if given.ndim else _in_equal_bins(x, bins, range)
    counts = _tally(places, edges.size - 1, weights)
    return counts / np.diff(edges).astype(np.float64) / counts.sum() if fixed(density) else counts, edges


def _between_edges(x: Any, edges: Any) -> tuple[Any, Any]:
    require(edges.size > 1)
    places = np.searchsorted(edges, x, "right")
    return np.where(places < edges.size, places, np.where(x == edges[-1], edges.size - 1, 0)), edges


def _in_equal_bins(x: Any, bins: Any, limits: Any) -> tuple[Any, Any]:
    low, high = (x.min(), x.max()) if limits is None else limits
    is_wide = x.dtype.kind in "iu" or x.dtype == np.float64
    if not is_wide or any(isinstance(end, (np.float16, np.float32)) for end in (low, high)):
        raise NotImplementedError("equal bins are native only if their edges are float64")
    bins, low, high = whole_number(bins), *(np.positive(end, dtype=np.float64) for end in (low, high))
    low, high = (np.where(low == high, end + margin, end)[()] for end, margin in ((low, -0.5), (high, 0.5)))
    require(bins > 0, low < high, abs(low) + abs(high) < (np.inf if x.dtype.kind == "f" else 2**53))
    edges = np.linspace(low, high, bins + 1)
    require(np.all(edges[:-1] < edges[1:]))
    return _places_by_division(x, low, high, bins), edges


@Rule
def _places_by_division(b: Tracer, x: Traced, *numbers: Traced) -> Value:
    """As in NumPy, the edges on both sides of the computed bin then correct its rounding."""
    low, high, bins = (converted(b, number, F64.dtype) for number in numbers)
    width, last = b.op("sub", high, low), b.op("sub", bins, 1)

    def edge(k: Value) -> Value:
        return b.op("add", b.op("mul", k, b.op("div", width, bins)), low)

    def place(item: Value) -> Value:
        k = b.op("min", b.op("trunc", b.op("mul", b.op("div", b.op("sub", item, low), width), bins)), last)
        k = b.select(b.op("lt", item, edge(k)), b.op("sub", k, 1), k)
        k = b.select(b.all(b.op("le", edge(after := b.op("add", k, 1)), item), b.op("lt", k, last)), after, k)
        return b.cast(b.select(b.all(b.op("le", low, item), b.op("le", item, high)), b.op("add", k, 1), 0), I64.dtype)

    return pointwise(b, place, converted(b, x, F64.dtype))


@Rule
def _tally(b: Tracer, places: Traced, bins: Traced, weights: Traced) -> Value:
    """How many items, or how much weight, have each place from 1 to `bins`. Each chunk has totals of its own."""
    b.is_batch, (total,), bins = True, b.shape(places), as_index(b, bins)
    each = b.mul(b.op("max", b.ceil_div(bins, ITEMS_IN_A_BLOCK // ITEMS_FOR_A_BIN), FEWEST_BLOCKS), ITEMS_IN_A_BLOCK)
    chunks = b.count_strips(0, total, each)
    counts = b.empty([chunks, b.add(bins, 1)], I64.dtype if weights is None else F64.dtype, zeroed=True)
    found = b.empty([b.index(ITEMS_IN_A_BLOCK)], I64.dtype, private=True)

    def place_of(k: Value) -> Value:
        return b.op("min", b.op("max", b.load(places, [k]), 0), bins)  # another thread may be changing the items

    def count_chunk(chunk: Value) -> None:
        def count_block(number: Value) -> list[Value]:
            def count_one(k: Value) -> list[Value]:
                at, amount = [chunk, b.load(found, [k])], 1 if weights is None else b.load(weights, [b.add(start, k)])
                b.store(counts, at, b.op("add", b.load(counts, at), amount))
                return []

            start, length = b.strip(first, stop, ITEMS_IN_A_BLOCK, number)
            b.for_each(0, length, lambda k: b.store(found, [k], place_of(b.add(start, k))))  # in vector lanes
            return b.fold_over(0, length, [], count_one)

        first, count = b.strip(0, total, each, chunk)
        b.fold_over(0, b.count_strips(first, stop := b.add(first, count), ITEMS_IN_A_BLOCK), [], count_block)

    b.for_each(0, chunks, count_chunk)
    return b.map([bins], lambda at: b.reduce("add", [chunks], lambda k: b.load(counts, [k[0], b.add(at[0], 1)])))
