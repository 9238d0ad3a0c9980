"""Merge neighbouring nests into one kernel, where that leaves all their iterations free to run at once.

This is *kernel fusion*. That is so if they have the same shape, or if one reduces the rows along which the other runs.
A softmax or a layer norm then reads memory once, and finds the row in cache for its later sweeps.

    for i: m[i] = max(x[i, :])                     for i:
    for i: for j: y[i, j] = x[i, j] - m[i]    ->       m[i] = max(x[i, :])
                                                       for j: y[i, j] = x[i, j] - m[i]
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases, written_arrays
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph
from nbcompiler.passes.cuda.nests import is_scheduled, perfect_nest
from nbcompiler.passes.cuda.schedule_threads import runs_down_columns
from nbcompiler.passes.loops.merge_loops import FARTHEST, are_alike, may_merge
from nbcompiler.passes.loops.transforms import fuse, nodes_between, to_move_ahead


def merge_nests(graph: Graph) -> None:
    _merge_in(graph.block, Aliases())


def _merge_in(block: Block, aliases: Aliases) -> None:
    recent: list[Loop] = []
    for node in block:
        if node.kind != "prim::Loop" or not (second := Loop(node)).is_independent:
            for inner in node.blocks if node.kind != "array::reduce" else ():
                _merge_in(inner, aliases)
        elif not is_scheduled(node) and not any(_try_merge(f, second, aliases) for f in reversed(recent[-FARTHEST:])):
            recent.append(second)


def _try_merge(first: Loop, second: Loop, aliases: Aliases) -> bool:
    levels = _levels_to_merge(first, second, aliases)
    if not levels or (ahead := to_move_ahead(first.node, second.node, aliases)) is None:
        return False
    if not all(may_merge(*pair, aliases) for pair in levels):
        return False
    for earlier, later in levels:
        fuse(earlier, later, ahead if earlier is first else nodes_between(earlier.node, later.node))
    return True


def _levels_to_merge(first: Loop, second: Loop, aliases: Aliases) -> list[tuple[Loop, Loop]]:
    """The pairs of loops, from the outermost in, if one kernel could run both nests well."""
    if not are_alike(first, second) or any(n.kind == "array::update" for f in (first, second) for n in f.body.walk()):
        return []
    nests = perfect_nest(first, aliases), perfect_nest(second, aliases)
    shallow, deep = sorted(nests, key=len)
    reductions = [[node for node in nest[-1].body if node.kind == "array::reduce"] for nest in (shallow, deep)]
    if len(shallow) < len(deep):
        is_by_rows = bool(reductions[0]) and not any(runs_down_columns(node, shallow[-1]) for node in reductions[0])
        if not is_by_rows or len(deep) > len(shallow) + 1 or reductions[1]:
            return []
    elif len({runs_down_columns(node, nest[-1]) for nest, own in zip(nests, reductions) for node in own}) > 1:
        return []
    levels = list(zip(*nests))
    is_free = not any(_reads_what_is_written(loop, first, aliases) for loop in nests[1][: len(levels) - 1])
    return levels if is_free and all(are_alike(*pair) for pair in levels) else []


def _reads_what_is_written(outer: Loop, first: Loop, aliases: Aliases) -> bool:
    """What an outer loop does before its inner one will move ahead of all of `first`."""
    loaded = [node.inputs[0] for node in outer.body if node.kind == "array::load"]
    return aliases.any_overlap(loaded, written_arrays(first.node))
