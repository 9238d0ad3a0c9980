"""Reductions as loops, for `lower_to_loops.py`.

Float sums may be taken in any order, so they run in vector lanes, and are at least as accurate as NumPy's pairwise
sums: float32 is summed in float64, and float64 in short blocks whose rounding errors are carried along and added back.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nbcompiler.ir.control import FOREVER
from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64
from nbcompiler.library.numpy.element_math import is_finite, is_nan
from nbcompiler.ops.arrays import identity
from nbcompiler.ops.build.builder import Builder, Indices, is_small
from nbcompiler.passes.arrays.unroll_loops import is_unrolled

BLOCK, BLOCK_OF_A_PRODUCT = 256, 1024
SEARCHED, MOST_SEARCHED_NODES = 64, 24
"""The length of the blocks of `argmin` and `argmax`, and the largest element that is worth writing twice for them."""

Element = Callable[[Indices], Value]
Step = Callable[..., list[Value]]


def identity_of(b: Builder, op: str, dtype: np.dtype[Any]) -> Value:
    return b.constant(identity(op, dtype), dtype)


def _over(b: Builder, sizes: Indices, state: list[Value], step: Step, weight: int, outer: Indices = ()) -> list[Value]:
    """Carry `state` through `step(indices, *state)` for all indices, in order."""
    if is_unrolled(sizes, weight) or not sizes:
        for inner in itertools.product(*(range(size.constant) for size in sizes)):
            state = step([*outer, *map(b.index, inner)], *state)
        return state
    if sizes[0].constant == 1:
        return _over(b, sizes[1:], state, step, weight, [*outer, b.index(0)])
    return b.fold_over(0, sizes[0], state, lambda k, *now: _over(b, sizes[1:], list(now), step, weight, [*outer, k]))


def accumulate(
    b: Builder, op: str, sizes: Indices, dtype: np.dtype[Any], element: Element, weight: int, block: int = BLOCK
) -> Value:
    if op.startswith("arg"):
        return _position(b, op[3:], sizes[0], dtype, element, weight)
    is_in_order = dtype.kind != "f" or op == "mul" or is_unrolled(sizes, weight)
    if not is_in_order and op == "add" and dtype == F64.dtype:
        return _compensated_sum(b, sizes, element, weight, block)
    if not is_in_order and op != "add":
        return _extreme(b, op, sizes, dtype, element, weight)
    name, wide = (op, dtype) if is_in_order else ("reorderable_add", F64.dtype)
    start = [identity_of(b, op, wide)]
    return b.cast(_over(b, sizes, start, lambda at, x: [b.op(name, x, b.cast(element(at), wide))], weight)[0], dtype)


def accumulate_in_order(
    b: Builder, op: str, sizes: Indices, dtype: np.dtype[Any], element: Element, weight: int
) -> Value:
    return _over(b, sizes, [identity_of(b, op, dtype)], lambda at, total: [b.op(op, total, element(at))], weight)[0]


def _extreme(b: Builder, op: str, sizes: Indices, dtype: np.dtype[Any], element: Element, weight: int) -> Value:
    """NaNs are noted apart, so that each step is one vector instruction."""

    def step(at: Indices, best: Value, has_nan: Value) -> list[Value]:
        return [b.op(f"reorderable_{op}", best, item := element(at)), b.op("or", has_nan, is_nan(b, item))]

    best, has_nan = _over(b, sizes, [identity_of(b, op, dtype), b.flag(False)], step, weight)
    return b.select(has_nan, math.nan, best)


def _compensated_sum(b: Builder, sizes: Indices, element: Element, weight: int, block: int) -> Value:
    along = next((k for k in range(len(sizes)) if is_unrolled(sizes[k + 1 :], weight)), len(sizes) - 1)
    zero, length = b.constant(0, F64.dtype), sizes[along]

    def add_block(at: Indices, total: Value, error: Value) -> list[Value]:
        def add_item(k: Value, part: Value) -> list[Value]:
            return _over(b, sizes[along + 1 :], [part], add_element, weight, [*at[:-1], k])

        first, count = b.strip(0, length, block, at[-1])
        (part,) = b.fold_over(first, b.add(first, count), [zero], add_item)
        rounded = b.op("add", total, part)  # Knuth's two-sum finds exactly what this add loses
        kept = b.op("sub", rounded, total)
        lost = b.op("add", b.op("sub", total, b.op("sub", rounded, kept)), b.op("sub", part, kept))
        return [rounded, b.op("add", error, lost)]

    def add_element(at: Indices, part: Value) -> list[Value]:
        return [b.op("reorderable_add", part, element(at))]

    total, error = _over(b, [*sizes[:along], b.count_strips(0, length, block)], [zero, zero], add_block, 100 * weight)
    return b.select(is_finite(b, error), b.op("add", total, error), total)


def _search(b: Builder, op: str, start: Value, stop: Value, dtype: np.dtype[Any], item: Element, weight: int) -> Value:
    """The place of the first extreme, where a NaN beats everything.

    The first NaN is tracked apart, since a test for it would lengthen the chain from one step to the next.
    """

    def step(at: Indices, best: Value, place: Value, first_nan: Value) -> list[Value]:
        rival = item([k := b.add(start, at[0])])
        wins = b.op("lt", rival, best) if op == "min" else b.op("lt", best, rival)
        first_nan = b.op("min", first_nan, b.select(is_nan(b, rival), k, FOREVER))
        return [b.select(wins, rival, best), b.select(wins, k, place), first_nan]

    state = [identity_of(b, op, dtype), start, b.index(FOREVER)]
    _, place, first_nan = _over(b, [b.sub(stop, start)], state, step, weight)
    return b.select(b.op("lt", first_nan, FOREVER), first_nan, place)


def _position(b: Builder, op: str, length: Value, dtype: np.dtype[Any], element: Element, weight: int) -> Value:
    """A search goes one item at a time. So the block that holds the answer is found first, by vector extremes."""

    def bounds(block: Value) -> tuple[Value, Value]:
        start, count = b.strip(0, length, SEARCHED, block)
        return start, b.add(start, count)

    def extreme_of(at: Indices) -> Value:
        start, stop = bounds(at[0])
        return accumulate(b, op, [b.sub(stop, start)], dtype, lambda k: element([b.add(start, k[0])]), weight)

    if weight > MOST_SEARCHED_NODES or is_small([length]):
        return _search(b, op, b.index(0), length, dtype, element, weight)
    blocks = b.select(b.op("le", length, SEARCHED), 0, b.count_strips(0, length, SEARCHED))
    return _search(
        b, op, *bounds(_search(b, op, b.index(0), blocks, dtype, extreme_of, weight)), dtype, element, weight
    )
