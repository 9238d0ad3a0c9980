"""Merge loops over the same range that touch the same array, so that it is fetched once and used while it is in cache.

This is *loop fusion*. It is right if no iteration of the second loop depends on another iteration of the first than
its own. Reductions merge as well, and then share one pass over their array. A loop that is followed by a loop over
strips of its range is cut into the same strips: two products with one matrix then read it once.

    for i: m[i] = max(x[i, :])                     for i:
    for i: for j: y[i, j] = x[i, j] - m[i]    ->       m[i] = max(x[i, :])
                                                       for j: y[i, j] = x[i, j] - m[i]
"""

from __future__ import annotations

from itertools import product

from nbcompiler.analysis.aliases import Aliases, written_arrays
from nbcompiler.analysis.costs import has_expensive_op
from nbcompiler.analysis.dependence import Access, Dependences, accesses_in
from nbcompiler.analysis.linear import Forms
from nbcompiler.analysis.ranges import Ranges
from nbcompiler.ir.control import Loop, has_loop
from nbcompiler.ir.graph import Block, Graph, Value
from nbcompiler.ops.build.builder import Builder
from nbcompiler.passes.common.eliminate_common_subexpressions import eliminate_common_subexpressions
from nbcompiler.passes.loops.transforms import (
    fuse,
    may_precede,
    nodes_between,
    obstacle_to_fusion,
    set_span,
    to_move_ahead,
)

MOST_ACCESSES = 64
"""A loop that streams through more arrays than this gains nothing from one more."""
MOST_TOTALS = 8
"""Each takes several registers."""
FARTHEST = 6
"""How many loops back a partner is looked for."""


def merge_loops(graph: Graph) -> None:
    blocks = [graph.block]
    while blocks:
        if sum(_merge_in(block, Aliases()) for block in blocks):
            eliminate_common_subexpressions(graph)  # the loops of the next depth then share their bounds
        blocks = [inner for block in blocks for node in block for inner in node.blocks]


def _merge_in(block: Block, aliases: Aliases) -> bool:
    """Gives whether some loops with loops inside were merged."""
    recent: list[Loop] = []
    merged_nests = False
    for node in block:
        if node.kind == "prim::Loop" and (second := Loop(node)).is_generated and second.runs_to_end:
            is_nest = has_loop(second.body)
            if any(_try_merge(first, second, aliases) for first in reversed(recent[-FARTHEST:])):
                merged_nests |= is_nest
                continue
            moved: list[Value] = []
            while recent and _try_strips(recent[-1], second, moved, aliases):
                moved.append(recent.pop().item)
            recent.append(second)
    return merged_nests


def _try_merge(first: Loop, second: Loop, aliases: Aliases) -> bool:
    if not are_alike(first, second) or not _gains_on_a_cpu(first, second):
        return False
    ahead = to_move_ahead(first.node, second.node, aliases)
    if ahead is None or not may_merge(first, second, aliases):
        return False
    fuse(first, second, ahead)
    return True


def may_merge(first: Loop, second: Loop, aliases: Aliases) -> bool:
    if obstacle := obstacle_to_fusion(first, second, aliases):
        second.node.remark(f"not merged with the loop before it: {obstacle}")
    return not obstacle


def are_alike(first: Loop, second: Loop) -> bool:
    """Whether two loops are of one kind, over one range, and touch a common array among a few."""
    if (first.start, first.stop, first.is_independent) != (second.start, second.stop, second.is_independent):
        return False
    earlier, later = ([access.array for access in accesses_in(loop.body)] for loop in (first, second))
    return len(earlier) + len(later) <= MOST_ACCESSES and not set(earlier).isdisjoint(later)


def _gains_on_a_cpu(first: Loop, second: Loop) -> bool:
    if not first.is_independent:
        if written_arrays(first.node) or written_arrays(second.node):
            return False
        if len(first.carried) + len(second.carried) > MOST_TOTALS:
            return False
    dependences, pairs = (
        Dependences(Aliases(), first, second),
        product(accesses_in(first.body), accesses_in(second.body)),
    )
    return any(_are_near(*pair, dependences) for pair in pairs) and not _is_better_apart(first, second)


def _are_near(one: Access, other: Access, dependences: Dependences) -> bool:
    """Whether two accesses are to one array, and not to lines as far apart as its first and its last."""
    if one.array is not other.array:
        return False
    pairs = (map(dependences.parts, indices) for indices in dependences.axes(one, other))
    return all(moving.terms or others.terms or not (fixed - rest).terms for (moving, fixed), (others, rest) in pairs)


def _is_better_apart(first: Loop, second: Loop) -> bool:
    """A flat loop with a costly op is better off vectorised."""
    pairs = (first, second), (second, first)
    return any(
        has_loop(nested.body) and not has_loop(flat.body) and has_expensive_op(flat.body) for flat, nested in pairs
    )


def _try_strips(first: Loop, strips: Loop, moved: list[Value], aliases: Aliases) -> bool:
    """Move a loop to the start of one over strips of its range. `moved` has the counters of those that are there."""
    if not (first.is_independent and strips.is_independent) or not (width := _width_of(strips, first)):
        return False
    own, between = accesses_in(first.body), nodes_between(first.node, strips.node)
    if not {each.array for each in own} & {each.array for each in accesses_in(strips.body)}:
        return False
    if not all(may_precede(node, first.node, aliases) for node in between):
        return False
    start = next((user.output for user in strips.item.users if user.inputs == [strips.item, width]), None)
    if start is None or start.node.kind != "index::mul":
        return False
    dependences = Dependences(aliases, first, strips)
    for pair in dependences.between(own, accesses_in(strips.body)):
        rows = (other for one, other in dependences.axes(*pair) if one is first.item)
        if not any(row in moved or _is_in_strip(row, start, width) for row in rows):
            return False
    first.node.move_after(start.node.move_after(strips.body.head))
    b = Builder(first.node)
    set_span(b, first, start, b.add(start, b.op("min", b.sub(first.stop, start), width)))
    first.node.remark("done a strip at a time, while the next loop has that strip in cache")
    return True


def _width_of(strips: Loop, whole: Loop) -> Value | None:
    """If one loop counts the strips of another's range, their width."""
    count, form = strips.stop.node, Forms()
    if count.kind not in ("scalar::floordiv", "scalar::shr") or (strips.start.constant, whole.start.constant) != (0, 0):
        return None
    padded, width = count.inputs
    if count.kind == "scalar::shr":
        width = Builder(count).op("shl", 1, width)
    return width if form(padded) == form(whole.stop) + form(width) - 1 else None


def _is_in_strip(index: Value, start: Value, width: Value) -> bool:
    ranges = Ranges()
    offset = ranges.form(index) - ranges.form(start)
    return ranges.is_natural(offset) and ranges.is_natural(ranges.form(width) - offset - 1)
