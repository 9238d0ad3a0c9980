"""Whether the iterations of a loop that the user wrote may run in any order, with just the same result."""

from __future__ import annotations

from collections.abc import Sequence

from nbcompiler.analysis.aliases import Aliases, base_of
from nbcompiler.analysis.linear import Forms, Linear
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.types import Array
from nbcompiler.ops.build.builder import is_small

ACCESSES = ("array::load", "array::store")
IN_ORDER = {
    "heap": "it uses a list, a dict or an instance",
    "prim::Publish": "it sets a global or one of the cell's variables",
    "array::matmul": "it multiplies matrices, which BLAS spreads over threads by itself",
    "array::gufunc": "it hands whole arrays to a routine",
    "array::fortran": "it calls LAPACK",
    "array::sort": "each iteration needs space to sort in",
    "random": "it draws random numbers, which come in order",
    "array::update": "two iterations may update the same element",
}
"""Ops, and families of them, that keep a loop's iterations in order."""


def indices_of(access: Node) -> list[Value]:
    return access.inputs[2:] if access.kind == "array::store" else access.inputs[1:]


def fits_on_stack(allocation: Node) -> bool:
    is_local = all(user.kind in ACCESSES for user in allocation.output.users)
    return is_small(allocation.inputs) and is_local and not allocation.attrs.get("zeroed")


def offset_from_counter(index: Value, loop: Loop, form: Forms) -> Linear | None:
    """What must be added to the counter to give an index, if that is the same on every iteration."""
    offset = form(index) - form(loop.item)
    return None if any(loop.defines(atom) for atom, _ in offset.terms) else offset


def _is_own_place(indices: Sequence[Value], loop: Loop, form: Forms) -> bool:
    """Whether some indices are all one multiple of the counter, plus the same thing on every iteration."""
    (index, *others) = set(map(form, indices))
    return not others and [atom for atom, _ in index.terms if loop.defines(atom)] == [loop.item]


def obstacle_to_threads(loop: Loop, aliases: Aliases, may_leave_writes: bool = False, ignoring: str = "") -> str | None:
    """With `may_leave_writes`, as on a GPU, an error may leave an array partly written in any order."""
    nodes = [node for node in loop.body.walk() if node.kind != ignoring]
    if loop.checkpoint is None or not loop.runs_to_end:
        return "it may stop early"
    if loop.carried:
        return f"each iteration needs the {loop.carried[0].param.hint or 'result'} of the one before"
    for node in nodes:
        if why := IN_ORDER.get(node.kind.partition("::")[0]) or IN_ORDER.get(node.kind):
            return why
        if node.kind == "array::empty" and not fits_on_stack(node):
            return "each iteration needs a new array, or a temporary one"

    accesses = [node for node in nodes if node.kind in ACCESSES and not _is_made_inside(node.inputs[0], loop)]
    form, may_fail = Forms(), any(node.kind == "prim::Guard" for node in nodes)
    for array in dict.fromkeys(node.inputs[0] for node in accesses if node.kind == "array::store"):
        name = array.hint or "an array"
        own = [node for node in accesses if aliases.may_overlap(node.inputs[0], array)]
        is_apart = any(_is_own_place(axis, loop, form) for axis in zip(*map(indices_of, own)))
        if any(node.inputs[0] is not array for node in own) or loop.defines(array) or not is_apart:
            return f"two iterations may touch the same element of {name}"
        # After a failed check Python runs the whole loop, so what other iterations have written must do no harm.
        is_read = any(node.kind == "array::load" for node in own)
        if may_fail and (is_read or not (may_leave_writes or _is_unseen(array, loop, aliases))):
            return f"a check may fail after later iterations have written to {name}"
    return None


def _is_made_inside(array: Value, loop: Loop) -> bool:
    return array.node.kind == "array::empty" and loop.defines(array)


def _is_unseen(array: Value, loop: Loop, aliases: Aliases) -> bool:
    """Whether an array is the region's own, and is not looked at before Python has written all of it again."""
    sharers = (node for node in loop.node.graph.walk() if node.kind in ("prim::Publish", "heap::set"))
    shared = [value for node in sharers for value in node.inputs if isinstance(value.type, Array)]
    is_own = base_of(array).node.kind == "array::empty" and not loop.node.attrs.get("watched")
    return is_own and not aliases.any_overlap([array], shared)
