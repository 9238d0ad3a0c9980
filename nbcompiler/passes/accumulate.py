"""Reductions as loops, for `lower.py`.

Float sums may be taken in any order, so they run in vector lanes, and are at least as accurate as NumPy's pairwise
sums: float32 is summed in float64, and float64 in short blocks whose rounding errors are carried along and added back.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64
from nbcompiler.library.arithmetic import is_finite, is_nan
from nbcompiler.ops.arrays import identity
from nbcompiler.ops.builder import Builder, Indices, is_small

BLOCK = 256
MOST_UNROLLED_NODES = 600

Element = Callable[[Indices], Value]
Step = Callable[..., list[Value]]


def is_unrolled(sizes: Indices, weight: int) -> bool:
    return is_small(sizes) and math.prod(int(size.constant) for size in sizes) * weight <= MOST_UNROLLED_NODES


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


def accumulate(b: Builder, op: str, sizes: Indices, dtype: np.dtype[Any], element: Element, weight: int) -> Value:
    if op.startswith("arg"):
        return _position(b, op[3:], sizes, dtype, element, weight)
    is_in_order = dtype.kind != "f" or op == "mul" or is_unrolled(sizes, weight)
    if not is_in_order and op == "add" and dtype == F64.dtype:
        return _compensated_sum(b, sizes, element, weight)
    name = op if is_in_order else "gather_sum" if op == "add" else f"gather_{op}"
    wide = F64.dtype if name == "gather_sum" else dtype
    start = [identity_of(b, op, wide)]
    return b.cast(_over(b, sizes, start, lambda at, x: [b.op(name, x, b.cast(element(at), wide))], weight)[0], dtype)


def _compensated_sum(b: Builder, sizes: Indices, element: Element, weight: int) -> Value:
    along = next((k for k in range(len(sizes)) if is_unrolled(sizes[k + 1 :], weight)), len(sizes) - 1)
    zero, length = b.constant(0, F64.dtype), sizes[along]

    def add_block(at: Indices, total: Value, error: Value) -> list[Value]:
        def add_item(k: Value, part: Value) -> list[Value]:
            return _over(b, sizes[along + 1 :], [part], add_element, weight, [*at[:-1], k])

        first = b.mul(at[-1], BLOCK)
        (part,) = b.fold_over(first, b.op("min", b.add(first, BLOCK), length), [zero], add_item)
        rounded = b.op("add", total, part)  # Knuth's two-sum finds exactly what this add loses
        kept = b.op("sub", rounded, total)
        lost = b.op("add", b.op("sub", total, b.op("sub", rounded, kept)), b.op("sub", part, kept))
        return [rounded, b.op("add", error, lost)]

    def add_element(at: Indices, part: Value) -> list[Value]:
        return [b.op("gather_sum", part, element(at))]

    total, error = _over(b, [*sizes[:along], b.ceil_div(length, BLOCK)], [zero, zero], add_block, 100 * weight)
    return b.select(is_finite(b, error), b.op("add", total, error), total)


def _position(b: Builder, op: str, sizes: Indices, dtype: np.dtype[Any], element: Element, weight: int) -> Value:
    """The first extreme, where a NaN beats everything."""

    def step(at: Indices, best: Value, place: Value) -> list[Value]:
        item = element(at)
        loses = b.op("le", best, item) if op == "min" else b.op("le", item, best)
        stays = b.op("or", loses, is_nan(b, best))
        return [b.select(stays, best, item), b.select(stays, place, at[0])]

    return _over(b, sizes, [identity_of(b, op, dtype), b.index(0)], step, weight)[1]
