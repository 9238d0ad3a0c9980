"""Let native code have the caller's containers, strings and linked objects, where a loop needs them.

A value that comes from outside is typed only as far as is quick, so a list is an `Object` and stays with Python. If
that keeps a loop in Python, the value is surveyed in depth, and a region that uses it copies it in and back. One
that Python is yet to make gets the type `Any`, so that the loop is compiled when it is reached.

    graph(%grid : Object["list"])    ->    graph(%grid : Ref[list](item=Ref[list](item=int)))
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import takewhile

from nbcompiler.abi.slots import is_native
from nbcompiler.ir.control import enclosing_loops, flows_into
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.lattice import as_shared, leaves, without_symbols
from nbcompiler.ir.types import ANY, STR, Object, Ref, Type, refs_in
from nbcompiler.library.tracing.rules import has_formula
from nbcompiler.ops.values.survey import survey
from nbcompiler.ops.values.typeof import Closure, type_of
from nbcompiler.passes.calls.context import Call, example_of
from nbcompiler.passes.calls.transients import is_transient
from nbcompiler.passes.regions.form_regions import Place, Placer
from nbcompiler.passes.types.futures import has_tasks
from nbcompiler.passes.types.type_rules import MAKE_OBJECTS, warm_nodes

FILLING = ("extend", "update", "append", "add")


def adopt_containers(graph: Graph, call: Call) -> bool:
    if not call.may_leave or any(map(has_tasks, graph.block)):
        return False
    placer, tried = Placer(), call.state(_tried, graph)
    nodes = warm_nodes(list(graph.block))  # a gradient has to be native throughout
    in_loops = (node for node in nodes if call.differentiated or _is_in_loop(node) or _fills_for_loop(node))
    refused = [node for node in in_loops if placer.own_place(node) is not Place.NATIVE and not _is_append(node)]
    roots = [root for root in _sources([n for n in refused if not _is_beside_python(n)]) if _has_objects(root.type)]
    given = {_key_of(root): root for root in roots if not _is_hosted(root) and _key_of(root) not in tried}
    tried.update(given)
    if any([_adopt(root, call) for root in given.values()]):  # noqa: C419  (each must run)
        return True
    made = [root for root in roots if _is_hosted(root)]
    call.adopted.update(dict.fromkeys(made, ANY))
    return bool(made)


def _is_in_loop(node: Node) -> bool:
    return node.kind == "prim::Loop" or bool(enclosing_loops(node))


def _fills_for_loop(node: Node) -> bool:
    """Whether it fills a container that a loop goes on to use."""
    is_filling = node.kind == "py::setitem" or (node.kind == "py::method" and node.attrs["name"] in FILLING)
    return is_filling and isinstance(node.inputs[0].type, Ref) and _reaches_loop(node.inputs[0])


def _reaches_loop(container: Value) -> bool:
    """By itself, or inside another container."""
    holders = (user.output for user in container.users if user.kind in MAKE_OBJECTS)
    users = (user.next if user.kind == "py::iterable" else user for user in container.users)
    return any(map(_is_in_loop, users)) or any(map(_reaches_loop, holders))


def _key_of(root: Value) -> Hashable:
    key: Hashable = root.node.attrs["variable"].key if root.node.kind == "py::peek" else root
    return key


def _adopt(root: Value, call: Call) -> bool:
    key, example, inputs = _key_of(root), example_of(root, call), root.node.graph.inputs
    type_ = STR if type(example) is str else survey(example, root.name if key is root else key, call.kinds_by_key)
    if not any(refs_in(type_)) or (type_ != STR and without_symbols(type_) == without_symbols(type_of(example))):
        return False
    call.adopted[key] = as_shared(type_) if call.shared else type_
    if root in inputs:
        call.types[inputs.index(root)] = call.adopted[key]
    return True


def _is_hosted(value: Value) -> bool:
    """Whether a value is a new container that native code could have made, if Python did not work on it too."""
    is_container = value.node.kind in MAKE_OBJECTS and value.node.kind != "py::new_cell"
    parts = (is_native(part.type) or _is_hosted(part) for part in value.node.inputs)
    return is_container and isinstance(value.type, Object) and all(parts)


def _tried(graph: Graph, call: Call) -> set[object]:
    return set()


def _is_append(node: Node) -> bool:
    """`buffer_appends` needs no copy of the list."""
    return node.kind == "py::method" and node.attrs["name"] == "append" and node.inputs[0].type == Object("list")


def _is_beside_python(node: Node) -> bool:
    """Whether its iteration needs Python anyway. A list that only a progress report reads is not worth copying."""
    within = takewhile(lambda outer: outer.kind != "prim::Loop", node.ancestors())
    blocks = node.blocks if node.kind == "prim::Loop" else [each.block for each in (node, *within)]
    return any(_needs_python(other) for block in blocks for other in block)


def _needs_python(node: Node) -> bool:
    is_plain_call = node.kind == "py::call" and node.inputs[0].is_constant
    if node.kind == "py::snippet":
        return node.attrs["code"].inner is None
    return is_plain_call and not has_formula(node) and not any(map(is_transient, node.outputs))


def _has_objects(type_: Type) -> bool:
    parts = [*leaves(type_), *(leaf for ref in refs_in(type_) for _, field in ref.fields for leaf in leaves(field))]
    return any(isinstance(part, Object) and not isinstance(part, Closure) for part in parts)


def _sources(nodes: list[Node]) -> Iterator[Value]:
    """The inputs, variables, captured values and hosted containers from which some nodes' operands are computed."""
    pending, seen = [value for node in nodes for value in node.inputs], set[Value]()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        node = value.node
        if _is_hosted(value) or node.kind in ("py::peek", "py::captured") or node is node.graph.block.head:
            yield value
        elif node.kind == "prim::Param" and node.parent:
            pending += flows_into(value) or node.parent.inputs[:1]
        elif node.kind not in ("py::entry", "py::appender"):
            pending += flows_into(value) or node.inputs
