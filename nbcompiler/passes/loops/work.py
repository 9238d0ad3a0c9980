"""Writes an estimate of the work in a block, in the units of `analysis.costs`, from sizes that are known outside."""

from __future__ import annotations

from functools import partial, reduce

from nbcompiler.analysis.costs import SORTING, own_cost
from nbcompiler.ir.control import FOREVER, Loop
from nbcompiler.ir.graph import Block, Value
from nbcompiler.ops.arrays import declared_sizes
from nbcompiler.ops.build.builder import Builder
from nbcompiler.ops.routines import ROUTINE_CALLS

SHORT_LOOP, LONG_LOOP = 8, 256
"""The guess at a length that is not known outside, and the most for a loop that may end early."""


def work_of(b: Builder, block: Block) -> Value:
    total = b.index(sum(own_cost(node) for node in block))
    for node in block:
        if node.kind in ("array::sort", "array::matmul", *ROUTINE_CALLS):
            sizes = [_at_most(b, size) or b.index(SHORT_LOOP) for size in declared_sizes(node.inputs[0]) or ()]
            total = b.op("add", total, b.op("mul", b.product(sizes), node.attrs.get("cost", SORTING)))
        for inner in node.blocks:
            iterations = _length(b, Loop(node)) if node.kind == "prim::Loop" else 1
            total = b.op("add", total, b.op("mul", iterations, work_of(b, inner)))
    return total


def _length(b: Builder, loop: Loop) -> Value:
    """A guess at a loop's length, from what is known outside the kernel."""
    most = _at_most(b, loop.stop, loop.start) or b.index(SHORT_LOOP)
    return most if loop.runs_to_end else b.op("min", most, LONG_LOOP)


def _at_most(b: Builder, value: Value, start: Value | None = None) -> Value | None:
    """About the most by which a bound exceeds `start`. Loops over blocks, tiles and triangles have such bounds."""
    node = value.node
    if value.is_visible_at(b.anchor):
        return None if value.constant == FOREVER else value
    if node.kind == "prim::Param" and node.parent and value is node.outputs[0]:
        return _at_most(b, Loop(node.parent).stop)
    if node.kind == "scalar::min":
        known = [most for part in node.inputs if (most := _at_most(b, part, start))]
        return reduce(partial(b.op, "min"), known) if known else None
    if node.kind == "index::add" and node.inputs[0] is start:
        return _at_most(b, node.inputs[1])
    if node.kind == "index::sub":
        return _at_most(b, node.inputs[0])
    if node.kind in ("index::add", "scalar::shr", "scalar::floordiv") and node.inputs[1].is_constant:
        most = _at_most(b, node.inputs[0])
        return most and b.op(node.kind.replace("index", "scalar"), most, node.inputs[1])
    return None
