"""A method that calls itself on other instances, as one function of which each class's version is an arm.

    def size(self):                                 def size(node):
        return 1 + self.rest.size()        ->           if type(node) is Link: return 1 + size(node.rest)
                                                        return 0    # the version of the class End

That function calls only itself, so it can become a loop.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import FunctionType

from nbcompiler.frontend.unit import code_objects, signature_of
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import NEVER, Ref, refs_in
from nbcompiler.ops.values.classes import class_attribute, is_plain_class
from nbcompiler.ops.values.scripted import original

Versions = Mapping[FunctionType, tuple[type, ...]]
"""Each version of a method, with the classes that have it."""


def may_hold_own_kind(instance: Ref) -> bool:
    """Whether its type says so, or its methods make more such instances."""
    methods = [original(member) for member in vars(instance.cls).values()]
    codes = [code for method in methods if isinstance(method, FunctionType) for code in code_objects(method.__code__)]
    is_named = any(instance.cls.__name__ in code.co_names for code in codes)
    return is_named or [ref.cls for ref in refs_in(instance)].count(instance.cls) > 1


def versions_of(method: FunctionType, instance: Ref) -> Versions:
    """Of the classes that an instance is seen to hold, and of those that stand beside the method."""
    name, versions = method.__name__, dict[FunctionType, tuple[type, ...]]()
    held = [ref.cls for ref in refs_in(instance)]
    if any(ref.field(name) != NEVER for ref in refs_in(instance)):  # an instance's own attribute would hide the method
        return {}
    for cls in dict.fromkeys([*held, *(value for value in method.__globals__.values() if isinstance(value, type))]):
        found = class_attribute(cls, name)
        if is_plain_class(cls) and isinstance(found, FunctionType) and signature_of(found) == signature_of(method):
            versions[original(found)] = (*versions.get(original(found), ()), cls)
    return versions if instance.cls in versions.get(method, ()) else {}


def lookups_of(name: str, graph: Graph) -> list[Node]:
    """Those whose only use is to be called."""
    named = (node for node in graph.find("py::getattr") if node.attrs["name"] == name and len(node.output.uses) == 1)
    return [node for node in named if [(use.node.kind, use.slot) for use in node.output.uses] == [("py::call", 0)]]


def as_one_function(method: FunctionType, versions: Versions, graph_of: Callable[[FunctionType], Graph]) -> Graph:
    """Its calls to itself are calls of `method`."""
    graph = Graph()
    cursor = Cursor(graph.block.end)
    params = [graph.block.head.add_output(hint=name) for name in signature_of(method).parameters]

    def choose(functions: list[FunctionType]) -> Value:
        def write(function: FunctionType) -> Value:
            body = graph_of(function)
            cursor.credit(next((node for node in body.block if node.source), body.block.end))
            given = [cursor.value("py::as_class", params[:1], of=versions[function]), *params[1:]]
            return cursor.clone_block(body.block, dict(zip(body.inputs, given, strict=True)))[0]

        if len(functions) == 1:
            return write(functions[0])
        branch = cursor.branch(cursor.value("py::has_class", params[:1], of=versions[functions[0]]))
        for arm, some in zip(branch.blocks, (functions[:1], functions[1:])):
            with cursor.before(arm.end):
                arm.end.add_input(choose(some))
        return branch.add_output()

    graph.block.end.add_input(choose(list(versions)))
    for lookup in lookups_of(method.__name__, graph):
        _call_directly(lookup, method, tuple(cls for classes in versions.values() for cls in classes))
    return graph


def _call_directly(lookup: Node, method: FunctionType, classes: tuple[type, ...]) -> None:
    (call,), owner = lookup.output.users, lookup.inputs[:1]
    cursor = Cursor(call)
    branch = cursor.branch(cursor.value("py::has_class", owner, of=classes))
    known, other = branch.blocks
    with cursor.before(known.end):
        given = [call.graph.constant(method), cursor.value("py::as_class", owner, of=classes), *call.inputs[1:]]
        known.end.add_input(cursor.value("py::call", given, **call.attrs))
    with cursor.before(other.end):
        lookup.set_input(0, cursor.value("py::other_class", owner, of=classes))
    lookup.move_before(other.end)
    call.move_before(other.end).output.replace_with(branch.add_output())
    other.end.add_input(call.output)
