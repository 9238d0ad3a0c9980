"""Gather the native nodes into regions, as for the CPU, but keep more of them together.

Whatever the host does to an array costs a transfer each way. So even a lone product of matrices, a view or a
single element is worth a region of its own.

    %y = py::matmul(%x, %w)    ->    %y = prim::Region[subgraph=..., device="cuda"](%x, %w)
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import VIEWS
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.types import Array, Scalar
from nbcompiler.passes.regions.cost_model import ITERATING
from nbcompiler.passes.regions.form_regions import Place, Placer
from nbcompiler.passes.types.futures import loops_in_task
from nbcompiler.passes.types.type_rules import predict

ON_ELEMENTS = {"array::load", "array::store", "array::assign", "array::matmul", *VIEWS}


def form_device_regions(graph: Graph) -> None:
    _DevicePlacer("cuda").block(graph.block)
    for region in graph.find("prim::Region"):
        region.attrs["device"] = "cuda"


def _keeps_order(node: Node) -> bool:
    """Whether an op rounds or overflows by the order of its steps, and has only one chain of them."""
    name = node.attrs["name"] if node.kind == "py::method" else node.kind.removeprefix("np::")
    is_chain = name == "at" or (name in ("prod", "nanprod") and isinstance(node.output.type, Scalar))
    is_on_floats = any(isinstance(v.type, Array) and v.type.dtype.kind == "f" for v in node.inputs)
    has_weights = name == "bincount" and isinstance(node.output.type, Array) and node.output.type.dtype.kind == "f"
    return has_weights or (is_chain and is_on_floats)


class _DevicePlacer(Placer):
    def own_place(self, node: Node) -> Place:
        place = super().own_place(node)
        return Place.LIBRARY if place is Place.NATIVE and _keeps_order(node) else place

    def is_worth_it(self, run: list[Node], work: list[Node], crossing: list[Value]) -> bool:
        return any(map(self.touches_arrays, work))

    def touches_arrays(self, node: Node) -> bool:
        if node.blocks or node.kind == "prim::Raise":
            return node.kind == "prim::Loop"
        if self.place(node) is Place.DEFERRED:
            is_numpy = node.kind.startswith(("np::", "scipy::")) or any(isinstance(v.type, Array) for v in node.inputs)
            return not loops_in_task(node) or (is_numpy and node.kind not in ("py::getitem", "py::setitem"))
        return bool({*ITERATING, *ON_ELEMENTS} & predict(node).primitives)
