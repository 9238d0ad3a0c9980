"""Make a typed function one region that needs no host, or refuse it.

A compiled function usually leaves some work to Python: library calls, reads of globals, and whatever follows a failed
guard. A module has nobody to leave it to. So the whole function becomes one region, and the globals that it reads
become inputs, whose present values the module will hold.
"""

from __future__ import annotations

from typing import Any

from nbcompiler.abi.slots import is_native
from nbcompiler.backends.mlir.linalg import sole_reduction
from nbcompiler.backends.mlir.writer import refusal
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.source import SourceRange
from nbcompiler.ir.types import Literal, Type
from nbcompiler.ops.values.typeof import GENERATOR
from nbcompiler.passes.types.type_rules import predict, warm_nodes

STRUCTURE = ("prim::Constant", "prim::Uninitialized", "prim::Raise", "prim::If")


def _is_held(type_: Type) -> bool:
    return is_native(type_) and GENERATOR not in leaves(type_)


def _obstacle(node: Node) -> str | None:
    if node.kind == "py::publish":
        return f"it sets the variable {node.attrs['variable'].name}, which is outside the function"
    if node.kind == "py::snippet":
        return f"{node.attrs['code'].label} is not compiled"
    if node.kind == "py::call":
        callee = node.inputs[0].constant
        return f"{getattr(callee, '__name__', 'this call')}{'()' if callee else ''} runs in Python"
    if node.kind not in (*STRUCTURE, "py::peek"):
        prediction = predict(node)
        if prediction.refusal or prediction.is_routine or prediction.is_library_call:
            return prediction.refusal or "it calls one of NumPy's own routines"
    if node.kind != "prim::Constant" and not all(_is_held(value.type) for value in node.outputs):
        return f"native code cannot hold {', '.join(str(v.type) for v in node.outputs if not _is_held(v.type))}"
    return None


def check_native(graph: Graph, header: SourceRange) -> None:
    """Raise `CompileError` for the first line that only Python can run. A path that just raises is not run."""
    for node in warm_nodes(list(graph.block)):
        if reason := _obstacle(node):
            raise refusal(reason, node.source or header)
    for value in graph.outputs:
        if not value.is_constant and not _is_held(value.type):
            raise refusal(f"it returns {value.type}", header)


def lift_globals(graph: Graph) -> list[tuple[Node, Any]]:
    """Add an input for each global that is read. Gives the first read of each, and the value that it has now."""
    reads: dict[object, tuple[Node, Any]] = {}
    inputs = {}
    for peek in [node for node in warm_nodes(list(graph.block)) if node.kind == "py::peek"]:
        variable = peek.attrs["variable"]
        if (key := (variable.key, peek.output.type)) not in inputs:
            inputs[key] = graph.block.head.add_output(peek.output.type, variable.name)
            reads[key] = peek, variable.get()
        peek.replace_with([inputs[key]])
    return list(reads.values())


def as_one_region(graph: Graph) -> Graph:
    """A graph whose only node is a region that holds all of this one."""
    for value in graph.inputs:
        if not _is_held(value.type):  # only a path that raises can be using it
            value.type = Literal(None)
    if graph.outputs[0].is_constant:
        graph.outputs[0].type = Literal(graph.outputs[0].constant)
    host = Graph(graph.level)
    inputs = [host.block.head.add_output(value.type, value.hint) for value in graph.inputs]
    region = Cursor(host.block.end).insert("prim::Region", inputs, [v.type for v in graph.outputs], subgraph=graph)
    host.block.end.set_inputs(region.outputs)
    return host


def prepare_for_mlir(graph: Graph) -> None:
    """Nothing resumes at a checkpoint, so it need keep no array from being fused. A reduction along an axis must not
    be fused into its reader, since `linalg` wants it as an op of its own."""
    for node in graph.walk():
        if node.kind == "prim::Checkpoint":
            node.set_inputs([])
        elif node.kind == "array::map" and sole_reduction(node.blocks[0]):
            node.attrs["sweep"] = True
