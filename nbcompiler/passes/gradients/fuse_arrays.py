"""Fuse array ops by substitution, as for any function, but recompute more for the backward pass.

This is *rematerialisation*, and it is where most of a gradient's choices between storing and recomputing are made.
Outside a loop, an array of the forward pass is read by its adjoints long after it was made, when it has left the cache.
Maps that read the same element of it count as one reader: their loops are merged later, and then share the work.

    %y = array::map(%n): -> (exp(%x[%i]))
    %d_x = array::map(%n): -> (%d_y[%i] * %y[%i])    ->    %d_x = array::map(%n): -> (%d_y[%i] * exp(%x[%i]))
"""

from nbcompiler.analysis.costs import EXPENSIVE
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.passes.arrays.fuse_arrays import TOLERATED, Fuser


def fuse_arrays(graph: Graph) -> None:
    _AdjointFuser(graph, TOLERATED).fuse()


class _AdjointFuser(Fuser):
    def is_too_dear(self, node: Node, sites: list[Node], cost: float) -> bool:
        aligned = [load for load in sites if _is_aligned(load, node)]
        readers = len(sites) - len(aligned) + bool(aligned)
        is_stencil = len({load.ancestor_in(node.block) for load in sites}) < len(sites)
        tolerated = self.tolerated if is_stencil or enclosing_loops(node) else EXPENSIVE
        return readers > 1 and cost * (readers - 1) > tolerated


def _is_aligned(load: Node, node: Node) -> bool:
    """Whether a load is of the element at the index of a map that is beside an array, and of its shape."""
    reader = load.parent
    is_beside = reader is not None and reader.kind == "array::map" and reader.block is node.block
    return is_beside and (reader.inputs, load.block.params) == (node.inputs, load.inputs[1:])  # type: ignore[union-attr]
