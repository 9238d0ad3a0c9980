"""What it costs to cross into a region and out of it, in the nominal nanoseconds of the cost model.

The items of the caller's containers are priced as they are copied (`abi/copy_in.py`).
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from nbcompiler.abi.layouts import Layouts
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.types import (
    ANY,
    CONTAINERS,
    Array,
    Ref,
    Type,
)
from nbcompiler.ops.heap import HEAP_ALLOCATIONS
from nbcompiler.ops.values.typeof import GENERATOR
from nbcompiler.passes.types.type_rules import predict

ENTRY, SCALAR, ARRAY, STRIDED_ARRAY = 650, 50, 220, 350
HEAP, OBJECT, FIELD, ARRAY_FIELD, STREAMS = 25_000, 25_000, 6000, 12_000, 15_000
CONTAINER, ESCAPING = 40_000, 900
"""For a container that is copied in or out, besides its items; and for a new instance that Python must be given."""
CLOSURE = 6000
"""For telling which code a closure has, and what it captures."""
EXIT = 12_000
"""Leaving at a checkpoint and coming back, beside the crossings."""

AMONG_CONTAINERS, AMONG_OWN_OBJECTS, AMONG_ELEMENTS = 0.5, 2, 3
"""What a unit of counted work saves in a region that copies containers in, in any other, and in one that also loops
over the elements of arrays, at which Python is slowest."""
AT_MOST = 20
"""What a unit can save at most, in calls on small arrays. A bound on a loop that stops early may promise far more."""
PATIENCE = 50
"""After a copy in vain, Python is left to work for this many times its cost before the next try."""


def crossing_cost(graph: Graph) -> float:
    """The cost of one entry into the region that a generic graph would be, and of leaving it at its end."""
    return cost_of_crossing(list(graph.block), [value.type for value in (*graph.inputs, *graph.outputs)])


def saving_for_work(nodes: Sequence[Node], copies_containers: bool) -> float:
    accesses = (node for node in nodes if node.kind in ("py::getitem", "py::setitem") and enclosing_loops(node))
    if any(isinstance(node.inputs[0].type, Array) for node in accesses):
        return AMONG_ELEMENTS
    return AMONG_CONTAINERS if copies_containers else AMONG_OWN_OBJECTS


def cost_of_crossing(nodes: Sequence[Node], types: Iterable[Type]) -> float:
    inside = [inner for node in nodes for inner in node.walk()]
    layouts, types = Layouts(inside), list(types)

    def of_value(type_: Type, is_field: bool = False) -> float:
        total = 0.0
        for leaf in leaves(type_):
            if isinstance(leaf, Ref):
                fields = () if leaf.cls in CONTAINERS else layouts.used_part(leaf).fields  # type: ignore[attr-defined]
                total += OBJECT + sum(of_value(field, is_field=True) for _, field in fields if field != ANY)
                total += CONTAINER if leaf.cls in CONTAINERS else 0
            elif isinstance(leaf, Array):
                as_argument = ARRAY if leaf.packing == "dense" else STRIDED_ARRAY
                total += ARRAY_FIELD if is_field else as_argument
            else:
                total += FIELD if is_field else SCALAR
        return total

    published = {node.attrs["variable"].key: node.inputs[0].type for node in inside if node.kind == "py::publish"}
    primitives = {kind for node in inside if not node.blocks and node.inputs for kind in predict(node).primitives}
    total = ENTRY + sum(map(of_value, types)) + sum(of_value(type_, True) for type_ in published.values())
    if "random::draw" in primitives or any(GENERATOR in leaves(type_) for type_ in types):
        return total + HEAP + STREAMS
    has_objects = any(isinstance(leaf, Ref) for type_ in types for leaf in leaves(type_))
    return total + HEAP if published or has_objects or primitives & HEAP_ALLOCATIONS else total
