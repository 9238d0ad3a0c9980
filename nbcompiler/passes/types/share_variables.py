"""Treat a global that the graph both writes and reads as a cell.

A region reads other globals once, before it starts. This one it copies in and back out, as it does a closure's cell.

    py::publish[variable=<global n>](%a)           py::write_cell(%n, %a)
    %b = py::peek[variable=<global n>]()     ->    %b = py::read_cell(%n)
"""

from collections.abc import Hashable

from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ops.values.variables import Holder


def share_variables(graph: Graph) -> bool:
    changed = False
    uses: dict[Hashable, list[Node]] = {}
    for node in graph.walk():
        if "variable" in node.attrs:
            uses.setdefault(node.attrs["variable"].key, []).append(node)
    for key, nodes in uses.items():
        write = next((node for node in nodes if node.kind == "py::publish"), None)
        if ("cell", key) in uses or (write and any(_may_follow(node, write) for node in nodes)):
            shared = uses.get(("cell", key))
            holder, changed = shared[0].attrs["variable"] if shared else Holder(nodes[0].attrs["variable"]), True
            for node in nodes:
                cell = Cursor(node).value("py::peek", variable=holder)
                node.kind, node.attrs = "py::read_cell" if node.outputs else "py::write_cell", {}
                node.set_inputs([cell, *node.inputs])
    return changed


def is_in_handler(node: Node) -> bool:
    """Only Python runs such a node, and it sees each variable as it then is."""
    return any(outer.kind == "prim::Try" and node.ancestor_in(outer.blocks[1]) for outer in node.ancestors())


def _may_follow(read: Node, write: Node) -> bool:
    if read.kind != "py::peek" or is_in_handler(read):
        return False
    loops = enclosing_loops(read)
    return write.is_before(read) or (bool(loops) and write.is_inside(loops[-1].node))
