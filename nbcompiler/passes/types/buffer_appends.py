"""Let a loop append to a list of Python's: the new items gather in the heap, and join the list when the region is left.

A region that reads such a list in any other way cannot exist, so nothing in it can tell the difference.

    py::method[name="append"](%log, %x)    ->    %buffer = py::appender(%log)
                                                 py::method[name="append"](%buffer, %x)    # in native code alone
"""

from __future__ import annotations

from nbcompiler.abi.slots import is_native
from nbcompiler.ir.control import enclosing_loops, unchecked
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import Object
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.types.futures import has_tasks
from nbcompiler.passes.types.type_rules import type_at_use, warm_nodes
from nbcompiler.passes.types.unroll_tuples import as_usual_case


def buffer_appends(graph: Graph, call: Call) -> bool:
    if not call.may_leave:
        return False
    calls = [node for node in warm_nodes(list(graph.block)) if node.kind == "py::method" and _is_plain_append(node)]
    for node in calls:
        items, cursor = node.inputs[0], Cursor(node)
        check = items.node if items.node.kind == "py::bound" and len(items.uses) == 1 else None
        ahead = cursor.value("py::appender", check.inputs if check else [items])
        with cursor.before(as_usual_case(node, cursor.value("py::foreseen", [ahead])).end):
            cursor.anchor.add_input(cursor.value("py::method", [ahead, node.inputs[1]], name="append"))
        if check:
            check.move_before(node)
    return bool(calls)


def _is_plain_append(call: Node) -> bool:
    if call.attrs != {"name": "append"} or len(call.inputs) != 2 or call.inputs[0].type != Object("list"):
        return False
    items = unchecked(call.inputs[0])
    loops = enclosing_loops(call)
    is_invariant = bool(loops) and (items.node.kind == "py::peek" or not loops[0].defines(items))
    return is_invariant and is_native(type_at_use(call.inputs[1])) and not has_tasks(loops[0].node)
