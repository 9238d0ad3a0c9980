"""A function's untyped graph with its helpers and inner functions inlined, by the compiler's own inliner."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from nbcompiler.backends.mlir.writer import refusal
from nbcompiler.export.composite.desugar import Intrinsic, desugar
from nbcompiler.frontend.convert_to_ssa import convert_to_ssa
from nbcompiler.frontend.lower_tuples import items_of_tuple, lower_tuples
from nbcompiler.frontend.unit import Uncompilable, Unit, unit_of
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.library.quantized import QuantizedArray
from nbcompiler.library.tracing.proxies import is_helper
from nbcompiler.ops.values.scripted import original
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.calls.inline_calls import Resolver, as_method_call
from nbcompiler.passes.common.remove_dead_code import remove_dead_code


def inlined_graph(function: FunctionType, front_end: Callable[[Unit], Graph]) -> Graph:
    def graph_of(unit: Unit) -> Graph:
        graph = front_end(desugar(unit))
        for node in graph.find("prim::Try"):
            statement = "`with`" if node.source in (enter.source for enter in graph.find("prim::Enter")) else "`try`"
            raise refusal(f"{statement} handles exceptions, and a module has none", node.source)
        for node in graph.find("py::expect"):  # the signature already says what the annotations do
            node.destroy()
        return graph

    graph = graph_of(unit_of(function))
    _Inliner(graph, Call([], [], graph_of)).nodes(graph.block)
    for call in graph.find("py::call"):
        if call.inputs[0].node.kind == "py::getattr" and len(call.inputs[0].uses) == 1:
            as_method_call(call)
    for clean_up in (lower_tuples, remove_dead_code, _promote_cells, remove_dead_code):
        clean_up(graph)
    return graph


class _Inliner(Resolver):
    """A composition has no stack and no interpreter, so recursion is refused and installed helpers are inlined too."""

    def may_inline(self, function: FunctionType) -> bool:
        module = (function.__module__ or "").partition(".")[0]
        return is_helper(original(function)) and module not in sys.stdlib_module_names

    def construct(self, node: Node, cls: type) -> None:
        if cls is not QuantizedArray:
            super().construct(node, cls)

    def without_recursion(self, callee: Any, *_: Any) -> Graph:
        raise Uncompilable(f"{getattr(callee, '__name__', 'it')} is recursive")

    def arguments(self, node: Node, signature: inspect.Signature) -> list[Value]:
        """A `*` that fills named parameters is a tuple that is spelled out, or else it fills all that are left."""
        named = [p for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        for slot, value in reversed(list(enumerate(node.inputs[: len(named) + 1]))):
            if _is_spread(value):
                whole, count = value.node.inputs[1], len(signature.parameters) - (len(node.inputs) - 2)
                if (items := items_of_tuple(whole)) is None:
                    if len(named) < len(signature.parameters) or any(p.default is not p.empty for p in named):
                        raise Uncompilable("a * of unknown length fills named parameters")
                    items = Cursor(node).insert("prim::TupleUnpack", [whole], [whole.type] * count, count=count).outputs
                node.set_inputs([*node.inputs[:slot], *items, *node.inputs[slot + 1 :]])
        values = super().arguments(node, signature)
        for rest in (value.node for value in values if value.node.kind == "prim::TupleConstruct"):
            if any(map(_is_spread, rest.inputs)):  # its items have no fixed places
                rest.kind = "py::call"
                rest.set_inputs([self.graph.constant(Intrinsic.TUPLE), *rest.inputs])
        return values


def _is_spread(value: Value) -> bool:
    return value.node.kind == "py::call" and value.node.inputs[0].constant is Intrinsic.SPREAD


def _promote_cells(graph: Graph) -> None:
    """Once no closure is left to share a cell, it is an ordinary variable. This is *promotion to registers*."""
    for cell in graph.find("py::new_cell"):
        accesses, name = cell.output.users, f"${cell.id}"
        if all(access.kind in ("py::read_cell", "py::write_cell") for access in accesses):
            for access in accesses:
                access.kind = "prim::Load" if access.outputs else "prim::Store"
                access.attrs = {"name": name, "unsure": True}
                access.set_inputs(access.inputs[1:])
            Cursor(cell).insert("prim::Store", [graph.constant(UNBOUND)], name=name)
            cell.destroy()
    convert_to_ssa(graph)
