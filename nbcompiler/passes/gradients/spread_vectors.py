"""Pass the items of a vector one by one where a call spreads it, as `model(t, *parameters)` does.

The callee can then be inlined. Its own parameters say how many items there must be; or else the vector's length does,
if the vector is an argument.

    py::apply(%model, (%t,) + py::spread(%p))    ->    %a, %b = prim::TupleUnpack(%p)
                                                       py::apply(%model, (%t, %a, %b))
"""

from __future__ import annotations

import inspect
from types import FunctionType

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import ANY, Array
from nbcompiler.ops.values.scripted import original
from nbcompiler.ops.values.typeof import MOST_FIELDS
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.types.type_rules import live_nodes


def spread_vectors(graph: Graph, call: Call) -> bool:
    changed = False
    for node in [node for node in live_nodes(graph.block) if node.kind == "py::apply"]:
        joins: list[Node] = []
        parts = _parts(node.inputs[1], joins)
        spread, given = [part for part in parts if isinstance(part, Value)], [p for p in parts if isinstance(p, list)]
        count = _count(node, sum(map(len, given)), spread[0], call) if len(spread) == 1 else 0
        if count or (joins and not spread):
            cursor = Cursor(node)
            items = cursor.insert("prim::TupleUnpack", spread, [ANY] * count, count=count).outputs if count else []
            arguments = [item for part in parts for item in (part if isinstance(part, list) else items)]
            node.set_input(1, cursor.value("prim::TupleConstruct", arguments))
            for join in joins:
                join.destroy()
            changed = True
    return changed


def _parts(arguments: Value, joins: list[Node]) -> list[Value | list[Value]]:
    """What makes up a call's arguments: sequences, and lists of single items. Adds the nodes that join them."""
    node = arguments.node
    if type(arguments.constant) is tuple:
        return [[*map(node.graph.constant, arguments.constant)]]
    if node.kind == "prim::TupleConstruct":
        return [node.inputs]
    if not _is_join(node) or len(arguments.uses) > 1:
        return [arguments]
    joins.append(node)
    if node.kind == "py::spread" and node.inputs[0].node.kind != "prim::TupleConstruct":
        return [*node.inputs]
    return [part for operand in node.inputs for part in _parts(operand, joins)]


def _is_join(node: Node) -> bool:
    """A sum joins its operands only if both are tuples."""
    if node.kind != "py::add":
        return node.kind == "py::spread"
    first, second = node.inputs
    is_tuple = type(first.constant) is tuple or first.node.kind == "prim::TupleConstruct" or _is_join(first.node)
    return is_tuple and (second.is_constant or second.node.kind in ("prim::TupleConstruct", "py::spread"))


def _count(apply: Node, given: int, vector: Value, call: Call) -> int:
    """0 if it cannot be told."""
    callee, inputs = original(apply.inputs[0].constant), apply.graph.inputs
    if not isinstance(vector.type, Array) or not vector.type.rank:
        return 0
    if isinstance(callee, FunctionType) and not (callee.__defaults__ or callee.__code__.co_flags & inspect.CO_VARARGS):
        return max(callee.__code__.co_argcount - given, 0)
    if vector not in inputs or (count := len(call.arguments[inputs.index(vector)])) > MOST_FIELDS:
        return 0
    call.tests.append((inputs.index(vector), lambda argument: len(argument) == count))
    return count
