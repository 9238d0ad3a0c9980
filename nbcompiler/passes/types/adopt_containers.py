"""Let native code have the caller's containers, strings and linked objects, where a loop needs them.

A value that comes from outside is typed only as far as is quick, so a list is an `Object` and stays with Python. If
that keeps a loop in Python, the value is surveyed in depth, and a region that uses it copies it in and back.

    graph(%grid : Object["list"])    ->    graph(%grid : Ref[list](item=Ref[list](item=int)))
"""

from __future__ import annotations

from collections.abc import Iterator

from nbcompiler.ir.control import enclosing_loops, flows_into
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.lattice import as_shared, leaves, without_symbols
from nbcompiler.ir.types import STR, Object, Type, refs_in
from nbcompiler.ops.values.survey import survey
from nbcompiler.ops.values.typeof import Closure, type_of
from nbcompiler.passes.calls.context import Call, example_of
from nbcompiler.passes.regions.form_regions import Place, Placer
from nbcompiler.passes.types.futures import has_tasks
from nbcompiler.passes.types.type_rules import warm_nodes


def adopt_containers(graph: Graph, call: Call) -> bool:
    if not call.may_leave or any(map(has_tasks, graph.block)):
        return False
    placer, tried, changed = Placer(), call.state(_tried, graph), False
    in_loops = (node for node in warm_nodes(list(graph.block)) if node.kind == "prim::Loop" or enclosing_loops(node))
    refused = [node for node in in_loops if placer.own_place(node) is not Place.NATIVE and not _is_append(node)]
    for root in _sources(refused):
        key = root.node.attrs["variable"].key if root.node.kind == "py::peek" else root
        if key in tried or not _has_objects(root.type):
            continue
        tried.add(key)
        example = example_of(root, call)
        type_ = STR if type(example) is str else survey(example, key if key is not root else root.name)
        if next(refs_in(type_), None) and (type_ == STR or without_symbols(type_) != without_symbols(type_of(example))):
            call.adopted[key], changed = as_shared(type_) if call.shared else type_, True
            if root in graph.inputs:
                call.types[graph.inputs.index(root)] = call.adopted[key]
    return changed


def _tried(graph: Graph, call: Call) -> set[object]:
    return set()


def _is_append(node: Node) -> bool:
    """`buffer_appends` needs no copy of the list."""
    return node.kind == "py::method" and node.attrs["name"] == "append" and node.inputs[0].type == Object("list")


def _has_objects(type_: Type) -> bool:
    parts = [*leaves(type_), *(leaf for ref in refs_in(type_) for _, field in ref.fields for leaf in leaves(field))]
    return any(isinstance(part, Object) and not isinstance(part, Closure) for part in parts)


def _sources(nodes: list[Node]) -> Iterator[Value]:
    """The inputs, variables and captured values from which some nodes' operands are computed."""
    pending, seen = [value for node in nodes for value in node.inputs], set[Value]()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        node = value.node
        if node.kind in ("py::peek", "py::captured") or node is node.graph.block.head:
            yield value
        elif node.kind == "prim::Param" and node.parent:
            pending += flows_into(value) or node.parent.inputs[:1]
        elif node.kind not in ("py::entry", "py::appender"):
            pending += flows_into(value) or node.inputs
