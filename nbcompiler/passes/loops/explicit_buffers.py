"""Allocate before a loop the arrays that each iteration makes, so that its body only computes.

A temporary gets one buffer. An array that the loop hands on gets a ring of them, which the loop carries and rotates.

    for step in range(n):             a, b = empty(m), empty(m)
        new = empty(m)          ->    for step in range(n):
        ...; u = new                      new = a; ...; u, a, b = new, b, a
"""

from __future__ import annotations

from nbcompiler.analysis.dependence import ACCESSES
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ops.build.builder import Builder

LONGEST_LIFE = 3
"""In iterations."""


def _allocations(loop: Loop) -> list[Node]:
    return [node for node in loop.body if node.kind == "array::empty"]


def _life(array: Value, loop: Loop, so_far: int = 0) -> int | None:
    """For how many later iterations an array is carried. None if that may be for ever, or if it is viewed."""
    lives = [so_far]
    for user, slot in array.uses:
        if user is loop.body.end and so_far < LONGEST_LIFE:
            lives.append(_life(loop.body.params[slot], loop, so_far + 1) or -1)
        elif user.kind not in (*ACCESSES, "array::size", "prim::Checkpoint", "prim::Publish"):
            return None
    return None if -1 in lives else max(lives)


def obstacle_to_allocating_ahead(loop: Loop) -> str | None:
    for node in _allocations(loop):
        if any(map(loop.defines, node.inputs)) or node.attrs.get("zeroed"):
            return "its arrays may change size"
        if _life(node.output, loop) is None:
            return "it keeps the arrays that it makes"
    return None


def allocate_ahead(loop: Loop) -> None:
    """The sizes were checked only if the loop runs at all, so otherwise the buffers are empty."""
    b = Builder(loop.node)
    runs = b.op("lt", loop.start, loop.stop)
    for node in _allocations(loop):
        b.credit(node)
        sizes = [size if size.is_constant else b.select(runs, size, 0) for size in node.inputs]
        count = (_life(node.output, loop) or 0) + 1
        ring = [b.value("array::empty", sizes, node.output.type, **node.attrs) for _ in range(count)]
        if ring[1:]:
            params = [loop.body.head.add_output(buffer.type, node.output.hint) for buffer in ring]
            loop.node.set_inputs([*loop.node.inputs, *ring])
            loop.body.end.set_inputs([*loop.body.results, *params[1:], params[0]])
            for buffer in ring:
                loop.node.add_output(buffer.type)
        node.replace_with([params[0] if ring[1:] else ring[0]])
