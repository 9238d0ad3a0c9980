"""A rough measure of work, in the time of one add in a vector loop."""

from __future__ import annotations

import math
from collections.abc import Sequence

from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Block, Node, Value
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import is_small
from nbcompiler.ops.build.simplify import CHECKED
from nbcompiler.ops.scalars import SCALAR_OPS

EXPENSIVE = 24
"""From this cost on, an op is worth keeping in a loop that can be vectorised."""
SORTING = 32
"""For each item."""
ROUTINE_CALL = 1000
"""What even the smallest call of LAPACK or of an FFT costs."""
SPECIAL_FUNCTION = 200
"""For each element."""


def own_cost(node: Node) -> int:
    if node.kind in SCALAR_OPS:
        return SCALAR_OPS[node.kind].cost
    if node.kind == "routine::element":
        return SPECIAL_FUNCTION
    if node.kind in ("random::draw", "heap::query", "heap::call", "heap::call_out"):
        return EXPENSIVE
    return 1 if node.kind in ("array::load", "array::store", "heap::get", "heap::set", "scalar::select") else 0


def may_speculate(node: Node) -> bool:
    """Whether a pure op may run where the program would not run it: it is cheap, and raises no floating-point flag."""
    return own_cost(node) < EXPENSIVE and node.kind not in ("scalar::div", "scalar::sqrt") and not may_wrap(node)


def may_wrap(node: Node) -> bool:
    """Whether an op may be one on NumPy's integers that warns when it overflows."""
    return node.kind in CHECKED and dtype_of(node.output).kind in "iu"


def block_cost(block: Block) -> float:
    """The cost of one run of a block. It is infinite if a loop of unknown length is inside."""
    total = 0.0
    for node in block:
        if node.kind == "array::reduce" and is_small(node.inputs):
            total += math.prod(int(size.constant) for size in node.inputs) * (1 + min(block_cost(node.blocks[0]), 1e9))
        else:
            total += math.inf if node.blocks else own_cost(node)
    return total


def has_expensive_op(block: Block) -> bool:
    return any(own_cost(node) >= EXPENSIVE for node in block)


def is_in_hot_loop(node: Node) -> bool:
    """Whether an op on a vector is run so often that, if the vector is short, even asking about threads slows it."""
    return sum(not loop.is_generated for loop in enclosing_loops(node)) >= 2


def may_be_long(node: Node, sizes: Sequence[Value]) -> bool:
    """Of an op in a hot loop. One whose length changes from one iteration to the next is on a part of a row."""
    return not any(enclosing_loops(node)[-1].defines(size) for size in sizes)
