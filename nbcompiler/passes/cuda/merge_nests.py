"""Merge neighbouring nests into one kernel, where that leaves all their iterations free to run at once.

This is *kernel fusion*. That is so if they have the same shape, or if one reduces the rows along which the other runs.
A softmax or a layer norm then reads memory once, and finds the row in cache for its later sweeps.

    for i: m[i] = max(x[i, :])                     for i:
    for i: for j: y[i, j] = x[i, j] - m[i]    ->       m[i] = max(x[i, :])
                                                       for j: y[i, j] = x[i, j] - m[i]
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph, Node
from nbcompiler.passes.cuda.nests import perfect_nest
from nbcompiler.passes.cuda.schedule_threads import runs_down_columns
from nbcompiler.passes.loops.merge_loops import may_merge, merge


def merge_nests(graph: Graph) -> None:
    _merge_in(graph.block, Aliases())


def _merge_in(block: Block, aliases: Aliases) -> None:
    first: Loop | None = None
    between: list[Node] = []
    for node in block:
        if node.kind != "prim::Loop" or not (second := Loop(node)).is_independent:
            between.append(node)
            for inner in node.blocks if node.kind != "array::reduce" else ():
                _merge_in(inner, aliases)
            continue
        if first and (levels := _levels_to_merge(first, between, second, aliases)):
            merge(first, between, second)
            for earlier, later in levels[1:]:
                inside = [n for n in earlier.node.block if earlier.node.is_before(n) and n.is_before(later.node)]
                merge(earlier, inside, later)
        else:
            first = second
        between = []


def _levels_to_merge(first: Loop, between: list[Node], second: Loop, aliases: Aliases) -> list[tuple[Loop, Loop]]:
    if any(node.kind == "array::update" for loop in (first, second) for node in loop.body.walk()):
        return []
    nests = perfect_nest(first, aliases), perfect_nest(second, aliases)
    shallow, deep = sorted(nests, key=len)
    reductions = [[node for node in nest[-1].body if node.kind == "array::reduce"] for nest in (shallow, deep)]
    if len(shallow) < len(deep):
        is_by_rows = bool(reductions[0]) and not any(runs_down_columns(node, shallow[-1]) for node in reductions[0])
        if not is_by_rows or len(deep) > len(shallow) + 1 or reductions[1]:
            return []
    levels = list(zip(*nests))
    is_right = all(may_merge(a, between if a is first else [], b, aliases) for a, b in levels)
    is_free = not any(_reads_what_is_written(loop, first, aliases) for loop in nests[1][: len(levels) - 1])
    return levels if is_right and is_free else []


def _reads_what_is_written(outer: Loop, first: Loop, aliases: Aliases) -> bool:
    """What an outer loop does before its inner one will move ahead of all of `first`."""
    loaded = [node.inputs[0] for node in outer.body if node.kind == "array::load"]
    return aliases.any_overlap(loaded, [node.inputs[0] for node in first.body.walk() if node.kind == "array::store"])
