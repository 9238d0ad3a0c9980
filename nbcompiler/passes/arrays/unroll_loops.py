"""Which loops of an array op are unrolled. `lower_to_loops` and `lower_reductions` ask, and write no such loop at all.

This is *full loop unrolling*, of axes whose lengths are small constants. Each element is then a scalar of its own.

    for i in range(n):                     for i in range(n):
        for k in range(2):          ->         y[i, 0] = 2 * x[i, 0]
            y[i, k] = 2 * x[i, k]              y[i, 1] = 2 * x[i, 1]
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from nbcompiler.ir.graph import Node
from nbcompiler.ops.build.builder import Indices, is_small

MOST_UNROLLED_NODES = 600


class Axes(NamedTuple):
    looped: list[int]
    unrolled: list[int]


def weight_of(node: Node) -> int:
    return sum(1 for _ in node.walk())


def is_unrolled(sizes: Indices, weight: int) -> bool:
    return is_small(sizes) and math.prod(int(size.constant) for size in sizes) * weight <= MOST_UNROLLED_NODES


def split_axes(order: Sequence[int], sizes: Indices, weight: int) -> Axes:
    """The fastest axes are unrolled, as far as they are short and the code stays small."""
    long = [axis for axis in order if sizes[axis].constant != 1]
    cut = next((k for k in range(len(long)) if is_unrolled([sizes[axis] for axis in long[k:]], weight)), len(long))
    return Axes(long[:cut], long[cut:])
