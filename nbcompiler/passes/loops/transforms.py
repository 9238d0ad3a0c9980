"""The loop transformations of which schedules are made. `lockstep.py` has those that move a loop inwards.

Strip-mining, unrolling and peeling are always right. Fusion is checked by `obstacle_to_fusion`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from nbcompiler.analysis.aliases import Aliases, read_arrays, written_arrays
from nbcompiler.analysis.dependence import Dependences, accesses_in
from nbcompiler.analysis.reductions import reduction_of
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.rewrite import Renaming, splice
from nbcompiler.ir.types import I64, SPAN
from nbcompiler.ops.arrays import identity
from nbcompiler.ops.build.builder import Builder, Indices, is_pure
from nbcompiler.ops.build.simplify import Operand


def made_from(loop: Loop, schedule: str = "", is_parallel: bool = False) -> dict[str, Any]:
    """The attributes of a loop that takes over some of another's iterations."""
    attrs: dict[str, Any] = {"schedule": schedule} if schedule else {}
    if loop.is_generated:
        return attrs | {"role": "map" if is_parallel else "fold"}
    return attrs | ({"parallel": True} if is_parallel else {})


def set_span(b: Builder, loop: Loop, start: Operand, stop: Operand) -> None:
    """Give a loop other bounds. It keeps its checkpoint."""
    with b.before(loop.node):
        inputs = [b.index(start), b.index(stop), *loop.iterable.node.inputs[2:]]
        loop.node.set_input(0, b.value("prim::Span", inputs, SPAN))


def leave_only_at_start(loop: Loop) -> None:
    """Send each failed check inside a parallel loop to the loop's own checkpoint, from which Python runs all of it."""
    if checkpoint := loop.checkpoint:
        for node in loop.body.walk():
            if node.kind == "prim::Checkpoint":
                node.replace_with([checkpoint])


def _strips_before(b: Builder, loop: Loop, width: Operand, schedule: str) -> Loop:
    """An empty loop over the strips of a parallel one, with the same checkpoint."""
    count = b.count_strips(loop.start, loop.stop, width)
    strips = b.counted_loop(0, count, [], lambda _: [], **made_from(loop, schedule, is_parallel=True))
    with b.before(strips.node):
        strips.node.set_input(0, b.value("prim::Span", [b.index(0), count, *loop.iterable.node.inputs[2:]], SPAN))
    return strips


def over_strips(b: Builder, loop: Loop, width: Operand, schedule: str, write: Callable[[Value, Value], object]) -> None:
    """Replace a parallel loop by one over its strips, whose body is `write(first, count)`."""
    if b.count_strips(loop.start, loop.stop, width).constant == 1:
        write(*b.strip(loop.start, loop.stop, width, b.index(0)))
    else:
        strips = _strips_before(b, loop, width, schedule)
        with b.before(strips.body.end):
            write(*b.strip(loop.start, loop.stop, width, strips.item))
    loop.node.destroy()


def strip_mine(loop: Loop, width: int) -> Loop:
    """Put a parallel loop inside one over strips of its range."""
    b = Builder(loop.node)
    strips = _strips_before(b, loop, width, "strips")
    loop.node.move_before(strips.body.end)
    first, count = b.strip(loop.start, loop.stop, width, strips.item)
    set_span(b, loop, first, b.add(first, count))
    return strips


def reduce_strip(
    b: Builder, reduction: Node, strips: dict[int, tuple[Value, Value]], renaming: Renaming, op: str = ""
) -> list[Value]:
    """Write a copy of a reduction that covers only a strip of some axes. Each strip is its start and its length."""
    (body,), sizes = reduction.blocks, b.renamed(reduction.inputs, renaming)
    parts = [strips.get(axis, (b.index(0), size)) for axis, size in enumerate(sizes)]

    def elements(at: Indices) -> list[Value]:
        indices = (b.add(first, k) for (first, _), k in zip(parts, at))
        return b.clone_block(body, renaming | dict(zip(body.params, indices)))

    return b.reduce_several(op or reduction.attrs["op"], [count for _, count in parts], elements).outputs


def unroll(loop: Loop, times: int) -> Loop:
    """Put before a loop another that takes several of its iterations at once. The loop itself takes the remainder."""
    b, start = Builder(loop.node), loop.start
    groups = b.op("floordiv", b.op("max", b.sub(loop.stop, start), 0), times)

    def group(number: Value, *state: Value) -> Sequence[Value]:
        for step in range(times):
            state = tuple(b.instantiate(loop.body, [b.add(b.add(start, b.mul(number, times)), step), *state])[1:])
        return state

    unrolled = b.counted_loop(0, groups, loop.node.inputs[2:], group, **made_from(loop, "unrolled", loop.is_parallel))
    loop.node.set_inputs([*loop.node.inputs[:2], *unrolled.node.outputs])
    set_span(b, loop, b.add(start, b.mul(groups, times)), loop.stop)
    return unrolled


def privatise_totals(inner: Loop, outer: Loop) -> None:
    """Start afresh each reduction that an inner loop takes over from an outer one, and combine the two afterwards."""
    if any(node.kind == "prim::Guard" for node in inner.body.walk()):
        return  # Python would resume with the private total
    b = Builder(inner.node.next)
    b.credit(inner.node)
    for slot, carried in enumerate(inner.carried, 2):
        if outer.defines(carried.initial) and (op := reduction_of(carried, inner)):
            uses = list(carried.final.uses)
            total = b.op("index::add" if op == "add" else op, carried.initial, carried.final)
            inner.node.set_input(slot, b.index(identity(op, I64.dtype)))
            for node, place in uses:
                node.set_input(place, total)


def may_precede(node: Node, loop: Node, aliases: Aliases) -> bool:
    """Whether a node that follows a loop may move ahead of it."""
    if not set(loop.outputs).isdisjoint(node.captures()):
        return False
    if node.kind == "prim::Guard":  # with an earlier checkpoint, the loop's writes cannot be visible ones
        return node.inputs[1].is_visible_at(loop)
    if node.kind == "array::load":
        return not aliases.any_overlap(read_arrays(node), written_arrays(loop))
    return is_pure(node) or node.kind in ("array::empty", "prim::Uninitialized")


def to_move_ahead(first: Node, second: Node, aliases: Aliases) -> list[Node] | None:
    """The nodes between two loops that need not wait for the first. None if the second needs one of the others."""
    waiting: list[Node] = []
    ahead = []
    for node in nodes_between(first, second):
        if node.kind == "prim::Guard":
            if not may_precede(node, first, aliases) or any(_must_follow(node, each, aliases) for each in waiting):
                return None
        elif not all(map(_is_array_work, node.walk())):
            return None
        elif any(_must_follow(node, other, aliases) for other in (first, *waiting)):
            waiting.append(node)
            continue
        ahead.append(node)
    return None if any(_must_follow(second, other, aliases) for other in waiting) else ahead


def nodes_between(first: Node, second: Node) -> list[Node]:
    nodes, node = [], first
    while (node := node.next) is not second:
        nodes.append(node)
    return nodes


def _must_follow(later: Node, earlier: Node, aliases: Aliases) -> bool:
    if not set(earlier.outputs).isdisjoint(later.captures()):
        return True
    reads, writes = read_arrays(later), written_arrays(later)
    return bool(reads or writes) and (
        aliases.any_overlap(written_arrays(earlier), [*reads, *writes])
        or aliases.any_overlap(read_arrays(earlier), writes)
    )


def _is_array_work(node: Node) -> bool:
    """Whether a node is free of checks, objects and the user's own loops, none of which may be reordered."""
    is_plain = is_pure(node) or node.kind in ("prim::If", "prim::Uninitialized") or node.kind.startswith("array::")
    return is_plain or "role" in node.attrs


def obstacle_to_fusion(first: Loop, second: Loop, aliases: Aliases) -> str | None:
    """Of two loops over one range. Each iteration of the second may depend only on the same one of the first."""
    if not set(first.node.outputs).isdisjoint(second.node.captures()):
        return "it needs the result of that loop"
    dependences = Dependences(aliases, first, second)
    pairs = dependences.between(accesses_in(first.body), accesses_in(second.body))
    if any(dependences.distance(*pair, first, second) != 0 for pair in pairs):
        return "it needs more than one iteration of that loop"
    return None


def fuse_reductions(first: Node, second: Node) -> None:
    """The first reduction also takes the totals of the second, which has the same op and the same sizes."""
    (body,) = first.blocks
    body.end.set_inputs([*body.results, *splice(second.blocks[0], body.end, body.params)])
    first.origins += second.origins
    second.replace_with([first.add_output(output.type) for output in second.outputs])


def fuse(first: Loop, second: Loop, ahead: Sequence[Node] = ()) -> None:
    """Append the body of the second loop, and its variables, to those of the first. Some nodes move ahead of both."""
    node, body = first.node, first.body
    for other in ahead:
        other.move_before(node)
    params = [body.head.add_output(carried.param.type, carried.param.hint) for carried in second.carried]
    node.set_inputs([*node.inputs, *second.node.inputs[2:]])
    body.end.set_inputs([*body.results, *splice(second.body, body.end, [first.item, *params])[1:]])
    node.origins += second.node.origins
    if not second.is_independent:
        node.attrs["role"] = "fold"
    second.node.replace_with([node.add_output(output.type) for output in second.node.outputs])
