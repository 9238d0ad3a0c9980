"""Merge neighbouring loops over the same range, so that what one writes is still in cache when the next reads it.

This is *loop fusion*. That is right if, wherever they touch the same array and one of them writes, both use their own
counter on some axis: iteration `i` of the second loop then depends on iteration `i` of the first alone.

    for i: m[i] = max(x[i, :])                     for i:
    for i: for j: y[i, j] = x[i, j] - m[i]    ->       m[i] = max(x[i, :])
                                                       for j: y[i, j] = x[i, j] - m[i]
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases, read_arrays, written_arrays
from nbcompiler.analysis.costs import has_expensive_op
from nbcompiler.analysis.dependence import ACCESSES, indices_of, offset_from_counter
from nbcompiler.analysis.linear import Forms
from nbcompiler.ir.control import Loop, has_loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.rewrite import splice
from nbcompiler.ops.build.builder import is_pure

MOST_ACCESSES = 64
"""A loop that streams through more arrays than this gains nothing from one more."""


def merge_loops(graph: Graph) -> None:
    _merge_in(graph.block, Aliases())


def _merge_in(block: Block, aliases: Aliases) -> None:
    first: Loop | None = None
    between: list[Node] = []
    for node in block:
        if node.kind == "prim::Loop" and (second := Loop(node)).is_independent:
            if first and may_merge(first, between, second, aliases) and not _is_better_apart(first, second):
                merge(first, between, second)
            else:
                first = second
            between = []
        else:
            between.append(node)
    for node in block:
        for inner in node.blocks:
            _merge_in(inner, aliases)


def merge(first: Loop, between: list[Node], second: Loop) -> None:
    for other in between:
        other.move_before(first.node)
    splice(second.body, first.body.end, [first.item])
    first.node.origins += second.node.origins
    second.node.destroy()


def _is_better_apart(first: Loop, second: Loop) -> bool:
    """A flat loop with a costly op is better off vectorised."""
    pairs = (first, second), (second, first)
    return any(
        has_loop(nested.body) and not has_loop(flat.body) and has_expensive_op(flat.body) for flat, nested in pairs
    )


def _accesses(loop: Loop) -> list[tuple[Value, list[Value], bool]]:
    """Each array that a loop touches, with the indices and whether it is a write."""
    nodes = [node for node in loop.body.walk() if node.kind in ACCESSES]
    return [(node.inputs[0], indices_of(node), node.kind == "array::store") for node in nodes]


def may_merge(first: Loop, between: list[Node], second: Loop, aliases: Aliases) -> bool:
    if (first.start, first.stop) != (second.start, second.stop):
        return False
    if not all(_may_precede(node, first, aliases) for node in between):
        return False
    earlier, later, form = _accesses(first), _accesses(second), Forms()
    if len(earlier) + len(later) > MOST_ACCESSES or not {a for a, _, _ in earlier} & {a for a, _, _ in later}:
        return False

    def same_iteration(one: Value, other: Value) -> bool:
        offset = offset_from_counter(one, first, form)
        return offset is not None and offset == offset_from_counter(other, second, form)

    for array, indices, writes in earlier:
        for other, other_indices, other_writes in later:
            if (writes or other_writes) and aliases.may_overlap(array, other):
                if array is not other or not any(map(same_iteration, indices, other_indices)):
                    second.node.remark(
                        "not merged with the loop before it: it needs more than one iteration of that loop"
                    )
                    return False
    return True


def _may_precede(node: Node, loop: Loop, aliases: Aliases) -> bool:
    if node.kind == "prim::Guard":  # with an earlier checkpoint, the loop's writes cannot be visible ones
        return node.inputs[1].is_visible_at(loop.node)
    if node.kind == "array::load":
        return not aliases.any_overlap(read_arrays(node), written_arrays(loop.node))
    return is_pure(node) or node.kind in ("array::empty", "prim::Uninitialized")
