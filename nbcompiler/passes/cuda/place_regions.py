"""Choose the device of each region, by trying out the GPU's passes on a copy of it.

A region runs on the GPU unless it has no work for one, or has a loop that visits elements one at a time. One thread of
a GPU is far slower than the CPU, so the statement with that loop is cut out as a region for the CPU, and a remark says
why.

    prim::Region[device="cuda"]: for i: x[i] += x[i - 1]    ->    prim::Region[device="cpu"]: ...
"""

from __future__ import annotations

from collections.abc import Callable

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.dependence import ACCESSES
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Remark, free_values
from nbcompiler.ir.rewrite import Cursor, outline
from nbcompiler.ir.types import Array, Literal, Scalar, alternatives
from nbcompiler.passes.cuda.nests import driver_nodes, is_kernel, obstacle

FEW_ITERATIONS = 64
"""A loop no longer than this may drive the GPU an element at a time."""
ON_THE_CPU = "runs on the CPU"


def choose_devices(graph: Graph, try_out: Callable[[Graph], Graph]) -> None:
    """`try_out` takes a copy as far as choosing its kernels."""
    undecided = [region for region in graph.find("prim::Region") if not region.attrs.get("deferred")]
    while undecided:
        tried = {region.id: region.subgraph for region in try_out(graph.copy()).find("prim::Region")}
        undecided = [part for region in undecided for part in _decide(region, tried[region.id])]


def _decide(region: Node, tried: Graph) -> list[Node]:
    """Gives the parts, if the region has had to be cut up."""
    nodes = list(driver_nodes(tried.block))
    if serial := next((node for node in nodes if _goes_by_elements(node)), None):
        outermost = serial.ancestor_in(tried.block)
        if outermost and (parts := _cut_around(region, outermost.origins)):
            return parts
        why = obstacle(Loop(serial), Aliases()) or "its iterations are too few to share out"
        extent = "" if serial is outermost else ", with the statement that it is in"
        region.graph.remarks.append(Remark(region.id, serial.source, f"{ON_THE_CPU}{extent}: {why}"))
    if serial or not any(_is_wide(node) or _reads_input(node) for node in nodes):
        region.attrs["device"] = "cpu"
    return []


def _cut_around(region: Node, origins: tuple[int, ...]) -> list[Node]:
    """Cut as near to a node as can be done with only arrays and numbers crossing. Objects live in one region's heap."""
    nodes = [node for node in region.subgraph.block if node.kind != "prim::Constant"]
    place = next((k for k, node in enumerate(nodes) if node.id in origins), None)
    if place is None:
        return []

    def is_clean(cut: int) -> bool:
        crossing = (value for value in free_values(nodes[cut:]) if value.node in nodes[:cut])
        return all(isinstance(t, Array | Scalar | Literal) for value in crossing for t in alternatives(value.type))

    start = next(cut for cut in range(place, -1, -1) if is_clean(cut))
    stop = next(cut for cut in range(place + 1, len(nodes) + 1) if is_clean(cut))
    if stop - start == len(nodes):
        return []
    cursor, renaming = Cursor(region), dict(zip(region.subgraph.inputs, region.inputs))
    clones = [cursor.clone(node, renaming) for node in nodes]
    region.replace_with(cursor.renamed(region.subgraph.outputs, renaming))
    runs = clones[:start], clones[start:stop], clones[stop:]
    return [outline(run, "prim::Region", device="cuda") for run in runs if run]


def _is_wide(node: Node) -> bool:
    return is_kernel(node) or node.kind in ("array::reduce", "array::matmul")


def _reads_input(node: Node) -> bool:
    """Whether a node touches an array that may already be on the GPU."""
    is_given = any(isinstance(value.type, Array) for value in node.graph.inputs)
    return node.kind in ACCESSES and is_given and node.inputs[0].node.kind != "array::empty"


def _goes_by_elements(node: Node) -> bool:
    if node.kind != "prim::Loop" or is_kernel(node):
        return False
    loop = Loop(node)
    if loop.start.is_constant and loop.stop.is_constant and loop.stop.constant - loop.start.constant <= FEW_ITERATIONS:
        return False
    inside = list(driver_nodes(loop.body))
    return any(inner.kind in ACCESSES for inner in inside) and not any(map(_is_wide, inside))
