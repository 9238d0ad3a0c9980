"""Write a loop's result over a temporary that the same loop reads for the last time.

This is *in-place update*. That saves memory, and the time that the system takes to hand out new pages, which is often
more than the loop's own.

    %y = array::empty(%n)
    for i: y[i] = exp(t[i])    ->    for i: t[i] = exp(t[i])
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import VIEWS
from nbcompiler.analysis.dependence import ACCESSES, indices_of
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.lattice import without_symbols

HOLDERS = (*VIEWS, "prim::Checkpoint", "prim::Span")
"""Whoever uses the output of one of these may use the array."""
FINAL_USERS = (*ACCESSES, "array::matmul", "prim::Guard")


def reuse_arrays(graph: Graph) -> None:
    for new in graph.find("array::empty"):
        stores = [user for user in new.output.users if user.kind == "array::store"]
        if stores and not new.attrs and (loop := min(_outermost(stores, new.block), key=_position)).blocks:
            read = dict.fromkeys(node.inputs[0] for node in loop.walk() if node.kind == "array::load")
            if old := next((array for array in read if _may_take_over(new, array)), None):
                new.remark(f"written over {old.hint or 'a temporary'}, which is not needed again")
                new.replace_with([old])


def _position(node: Node) -> int:
    return node.position


def _outermost(nodes: list[Node], block: Block) -> list[Node]:
    return [outer for node in nodes if (outer := node.ancestor_in(block))]


def _users(value: Value) -> list[Node]:
    """The nodes that use an array, directly or through what holds it."""
    return [last for user in value.users for last in (_users(user.output) if user.kind in HOLDERS else [user])]


def _may_take_over(new: Node, old: Value) -> bool:
    made = old.node
    if made.kind != new.kind or made.block is not new.block or not made.is_before(new) or made.attrs.get("private"):
        return False
    if made.inputs != new.inputs or without_symbols(old.type) != without_symbols(new.output.type):
        return False
    readers = _users(old)
    is_temporary = all(user.kind in FINAL_USERS for user in readers)
    return is_temporary and _is_done_first(readers, _users(new.output), new.block, (old, new.output))


def _is_done_first(earlier: list[Node], later: list[Node], block: Block, arrays: tuple[Value, Value]) -> bool:
    """Whether, for each element, all of some uses come before all of some others."""
    last = max(_outermost(earlier, block), key=_position, default=block.head)
    first = min(_outermost(later, block), key=_position, default=block.end)
    if last is not first or last.kind != "prim::Loop" or not (loop := Loop(last)).is_independent:
        return last.position < first.position
    inside = [node for node in (*earlier, *later) if node.is_inside(last)]
    if not all(node.kind in ACCESSES and node.inputs[0] in arrays for node in inside):
        return False
    has_own_part = any(all(index is loop.item for index in axis) for axis in zip(*map(indices_of, inside)))
    return has_own_part and _is_done_first(earlier, later, loop.body, arrays)
