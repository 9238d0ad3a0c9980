"""Choose the device of each region, by trying out the GPU's passes on a copy of it.

A region runs on the GPU unless it has no work for one, or has a loop that visits elements one at a time. One thread of
a GPU is far slower than the CPU, so such a region stays there, and a remark says why.

    prim::Region[device="cuda"]: for i: x[i] += x[i - 1]    ->    prim::Region[device="cpu"]: ...
"""

from __future__ import annotations

from collections.abc import Callable

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Remark
from nbcompiler.ir.types import Array
from nbcompiler.passes.cuda.nests import driver_nodes, is_kernel, obstacle

FEW_TURNS = 64
"""A loop no longer than this may drive the GPU an element at a time."""
ON_THE_CPU = "runs on the CPU"


def choose_devices(graph: Graph, try_out: Callable[[Graph], Graph]) -> None:
    """`try_out` takes a copy as far as choosing its kernels."""
    pairs = zip(graph.find("prim::Region"), try_out(graph.copy()).find("prim::Region"), strict=True)
    for region, tried in pairs:
        if region.attrs.get("deferred"):
            continue
        nodes = list(driver_nodes(tried.subgraph.block))
        if serial := next((node for node in nodes if _goes_by_elements(node)), None):
            why = obstacle(Loop(serial), Aliases()) or "its turns are too few to share out"
            graph.remarks.append(Remark(region.id, serial.source, f"{ON_THE_CPU}, with the code around it: {why}"))
        if serial or not any(_is_wide(node) or _reads_input(node) for node in nodes):
            region.attrs["device"] = "cpu"


def _is_wide(node: Node) -> bool:
    return is_kernel(node) or node.kind in ("array::reduce", "array::matmul")


def _is_access(node: Node) -> bool:
    return node.kind in ("array::load", "array::store")


def _reads_input(node: Node) -> bool:
    """Whether a node touches an array that may already be on the GPU."""
    is_given = any(isinstance(value.type, Array) for value in node.graph.inputs)
    return _is_access(node) and is_given and node.inputs[0].node.kind != "array::empty"


def _goes_by_elements(node: Node) -> bool:
    if node.kind != "prim::Loop" or is_kernel(node):
        return False
    loop = Loop(node)
    if loop.start.is_constant and loop.stop.is_constant and loop.stop.constant - loop.start.constant <= FEW_TURNS:
        return False
    inside = list(driver_nodes(loop.body))
    return any(map(_is_access, inside)) and not any(map(_is_wide, inside))
