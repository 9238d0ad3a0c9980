"""Whether the iterations of a user's loop may run in any order."""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases, base_of
from nbcompiler.analysis.dependence import ACCESSES, Dependences, accesses_in
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.types import Array
from nbcompiler.ops.build.builder import is_small

IN_ORDER = {
    "heap": "it uses a list, a dict or an instance",
    "prim::Publish": "it sets a global or one of the cell's variables",
    "random": "it draws random numbers, which come in order",
    "array::update": "two iterations may update the same element",
}
"""Ops, and families of them, that keep a loop's iterations in order."""
NOT_IN_A_GPU_THREAD = {
    "array::matmul": "it multiplies matrices, which takes the whole device",
    "array::gufunc": "it hands whole arrays to a routine",
    "array::fortran": "it calls LAPACK",
    "array::sort": "each iteration needs space to sort in",
    "array::empty": "each iteration needs a new array, or a temporary one",
}


def fits_on_stack(allocation: Node) -> bool:
    is_local = all(user.kind in ACCESSES for user in allocation.output.users)
    is_short = is_small(allocation.inputs) or allocation.attrs.get("storage") == "stack"
    return is_short and is_local and not allocation.attrs.get("zeroed")


def obstacle_to_threads(loop: Loop, aliases: Aliases, on_gpu: bool = False, ignoring: str = "") -> str | None:
    """An array that the loop makes is *private* to its iteration, unless the loop carries it."""
    nodes = [node for node in loop.body.walk() if node.kind != ignoring]
    if loop.checkpoint is None or not loop.runs_to_end:
        return "it may stop early"
    if loop.carried:
        return f"each iteration needs the {loop.carried[0].param.hint or 'result'} of the one before"
    refused = IN_ORDER | NOT_IN_A_GPU_THREAD if on_gpu else IN_ORDER
    for node in nodes:
        why = refused.get(node.kind.partition("::")[0]) or refused.get(node.kind)
        if why and not (node.kind == "array::empty" and fits_on_stack(node)):
            return why

    shared = [each for each in accesses_in(loop.body) if not _is_private(each.array, loop, aliases)]
    dependences, may_fail = Dependences(aliases, loop), any(node.kind == "prim::Guard" for node in nodes)
    for write, other in dependences.within(shared):
        name = write.array.hint or "an array"
        if dependences.distance(write, other, loop) != 0:
            return f"two iterations may touch the same element of {name}"
        # After a failed check Python runs the whole loop, so what other iterations have written must do no harm. On a
        # GPU an error may leave an array partly written in any order.
        is_read = other.node.kind != "array::store"
        if may_fail and (is_read or not (on_gpu or _is_unseen(write.array, loop, aliases))):
            return f"a check may fail after later iterations have written to {name}"
    return None


def _is_private(array: Value, loop: Loop, aliases: Aliases) -> bool:
    return loop.defines(array) and all(root and loop.defines(root) for root in aliases.roots(array))


def _is_unseen(array: Value, loop: Loop, aliases: Aliases) -> bool:
    """Whether an array is the region's own, and is not looked at before Python has written all of it again."""
    sharers = (node for node in loop.node.graph.walk() if node.kind in ("prim::Publish", "heap::set"))
    shared = [value for node in sharers for value in node.inputs if isinstance(value.type, Array)]
    is_own = base_of(array).node.kind == "array::empty" and not loop.node.attrs.get("watched")
    return is_own and not aliases.any_overlap([array], shared)
