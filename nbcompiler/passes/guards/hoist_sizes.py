"""Where a loop carries an array whose shape is not expected to change, use the sizes that it starts with.

This is *speculation on an invariant*. By induction a size is invariant if an iteration that starts with it ends with
it, which one guard checks before the loop. Its other guards on shapes, and its bounds, then become invariant too.

    for step in range(m):                 guard(len(f(u)) == len(u))
        guard(len(u) == len(k))     ->    for step in range(m):
        u = f(u)                              guard(n == len(k)); u = f(u)
"""

from __future__ import annotations

from nbcompiler.ir.control import Carried, Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.types import Array
from nbcompiler.ops.arrays import array_type
from nbcompiler.ops.build.builder import Builder, is_pure

Axis = tuple[Value, int]
"""A variable of the loop, and one of its axes."""


def hoist_sizes(graph: Graph) -> None:
    for loop in map(Loop, reversed(graph.find("prim::Loop"))):
        if loop.checkpoint is not None and loop.runs_to_end and (ends := _steady_sizes(loop)):
            _hoist(loop, ends, loop.checkpoint)


def _steady_sizes(loop: Loop) -> dict[Axis, Value]:
    """For each axis that has one name throughout, its size after an iteration, if that follows from invariants."""
    b, ends = Builder(loop.body.end), dict[Axis, Value]()
    for carried in filter(_is_used_from_the_start, loop.carried):
        for axis, extent in enumerate(array_type(carried.param).shape):
            if extent is not None and not isinstance(extent, int):
                ends[carried.param, axis] = b.shape(carried.next)[axis]
    while unknown := [axis for axis, size in ends.items() if not _follows(size, loop, ends, set())]:
        for each in unknown:
            del ends[each]
    return ends


def _is_used_from_the_start(carried: Carried) -> bool:
    is_used = any(user.kind != "prim::Checkpoint" for user in carried.param.users)
    return isinstance(carried.param.type, Array) and is_used and carried.initial.node.kind != "prim::Uninitialized"


def _axis_of(node: Node) -> Axis | None:
    return (node.inputs[0], node.attrs["axis"]) if node.kind == "array::size" else None


def _follows(value: Value, loop: Loop, steady: dict[Axis, Value], seen: set[Value]) -> bool:
    if value in seen or not loop.defines(value) or _axis_of(value.node) in steady:
        return True
    seen.add(value)
    is_arithmetic = is_pure(value.node) and not isinstance(value.type, Array)
    return is_arithmetic and all(_follows(part, loop, steady, seen) for part in value.node.inputs)


def _hoist(loop: Loop, ends: dict[Axis, Value], checkpoint: Value) -> None:
    b, variables = Builder(loop.node), {carried.param: carried for carried in loop.carried}
    firsts = {(param, axis): b.shape(variables[param].initial)[axis] for param, axis in ends}
    copies: dict[Value, Value] = {}

    def before_loop(value: Value) -> Value:
        node = value.node
        if not loop.defines(value) or (axis := _axis_of(node)) in firsts:
            return firsts[axis] if loop.defines(value) and axis else value
        if value not in copies:
            copies[value] = b.pure(node.kind, [*map(before_loop, node.inputs)], value.type, **node.attrs)
        return copies[value]

    holds = b.all(*(b.op("eq", before_loop(size), firsts[axis]) for axis, size in ends.items()))
    b.insert("prim::Guard", [b.select(b.op("lt", loop.start, loop.stop), holds, b.flag(True)), checkpoint])
    for (param, axis), size in firsts.items():
        for array in (param, variables[param].final):
            for user in array.users:
                if _axis_of(user) == (array, axis):
                    user.replace_with([size])
