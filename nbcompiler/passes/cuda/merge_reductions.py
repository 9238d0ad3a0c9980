"""Merge reductions of one kind over one range, so that they take one pass over memory and share their other work.

This is *loop fusion*, and after a short axis has been unrolled it is *unroll-and-jam*. Each thread keeps all the totals
in registers. So the sums down a few columns read their matrix once, along with whatever is computed from each row.

    %a = array::reduce(%n): -> (%x[%k, 0])    ->    %a, %b = array::reduce(%n): -> (%x[%k, 0], %x[%k, 1])
    %b = array::reduce(%n): -> (%x[%k, 1])
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.ir.graph import Block, Graph, Node
from nbcompiler.ops.build.builder import SMALL
from nbcompiler.passes.loops.merge_loops import FARTHEST
from nbcompiler.passes.loops.transforms import fuse_reductions, to_move_ahead

MOST_TOTALS = SMALL + 1
"""Enough for a short axis and a count. Each takes up to four registers."""


def merge_reductions(graph: Graph) -> None:
    _merge_in(graph.block, Aliases())


def _merge_in(block: Block, aliases: Aliases) -> None:
    recent: list[Node] = []
    for node in block:
        if node.kind == "array::reduce" and not any(_try_merge(first, node, aliases) for first in recent[-FARTHEST:]):
            recent.append(node)
    for node in block:
        for inner in node.blocks:
            _merge_in(inner, aliases)


def _try_merge(first: Node, second: Node, aliases: Aliases) -> bool:
    if (first.inputs, first.attrs["op"]) != (second.inputs, second.attrs["op"]) or len(first.outputs) >= MOST_TOTALS:
        return False
    if not set(first.outputs).isdisjoint(second.captures()) or (ahead := to_move_ahead(first, second, aliases)) is None:
        return False
    for node in ahead:
        node.move_before(first)
    fuse_reductions(first, second)
    return True
