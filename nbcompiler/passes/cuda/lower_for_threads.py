"""Turn array ops into allocations and loops, as for the CPU, but keep long reductions whole.

Threads will share each of those, so its order is the back end's to choose. Zeros are written by a loop like any other.

    %y = array::map(%n)                       %y = array::empty(%n)
      block0(%i): -> (array::reduce(%m))  ->  prim::Loop[role="map"](0..%n)
                                                block0(%i): array::store(%y, array::reduce(%m), %i)
"""

from __future__ import annotations

from functools import partial

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Renaming
from nbcompiler.ops.arrays import dtype_of, may_regroup
from nbcompiler.ops.build.builder import Indices, is_small
from nbcompiler.passes.arrays.lower_reductions import accumulate
from nbcompiler.passes.arrays.lower_to_loops import Lowerer
from nbcompiler.passes.arrays.unroll_loops import is_unrolled, weight_of


def lower_for_threads(graph: Graph) -> None:
    b = _ThreadLowerer(graph.block.end)
    b.lower(graph)
    for node in graph.find("array::empty"):
        if node.attrs.get("zeroed"):
            b.write_zeros(node)


class _ThreadLowerer(Lowerer):
    def reduction(self, node: Node, renaming: Renaming) -> Value:
        sizes, op, weight = self.renamed(node.inputs, renaming), node.attrs["op"], weight_of(node)
        long = next((k for k in range(len(sizes)) if is_unrolled(sizes[k:], weight)), len(sizes))
        if not long or not may_regroup(op, dtype_of(node.output)):
            return super().reduction(node, renaming)

        def over_short_axes(at: Indices) -> Value:
            if long == len(sizes):
                return self.element(node, renaming, at)
            dtype = dtype_of(node.output)
            return accumulate(self, op, sizes[long:], dtype, lambda k: self.element(node, renaming, [*at, *k]), weight)

        return self.reduce(op, sizes[:long], over_short_axes)

    def fill(self, array: Value, node: Node) -> None:
        """Copies of a long reduction will be merged, and then share most of their nodes."""
        is_merged = any(inner.kind == "array::reduce" and not is_small(inner.inputs) for inner in node.blocks[0])
        self.fill_with(array, node.inputs, partial(self.element, node, {}), weight_of(node) // (4 if is_merged else 1))

    sweep = fill
