"""Shrink temporaries that merged loops have made local.

This is *array contraction*. An array that is used only within an iteration of a loop, along that loop's axis, loses the
axis: a row of scratch space for each thread takes the place of the whole array.

    %e = array::empty(%n, %m)                 %e = array::empty[private=True](%m)
    for i: (... e[i, j] ...)            ->    for i: (... e[j] ...)
"""

from dataclasses import replace

from nbcompiler.analysis.dependence import ACCESSES
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ops.arrays import array_type


def contract_arrays(graph: Graph) -> None:
    for node in graph.find("array::empty"):
        users = node.output.users
        if users and all(user.kind in ACCESSES for user in users) and not node.attrs.get("zeroed"):
            _contract(node, users)


def _contract(node: Node, accesses: list[Node]) -> None:
    holders = {access.ancestor_in(node.block) for access in accesses}
    holder, type_ = holders.pop(), array_type(node.output)
    if holders or holder is None or holder.kind != "prim::Loop" or not Loop(holder).is_independent:
        return
    for axis in range(type_.rank):
        place = axis - type_.rank  # the indices are an access's last inputs
        if all(access.inputs[place] is Loop(holder).item for access in accesses):
            for user in (node, *accesses):
                user.set_inputs(user.inputs[:place] + user.inputs[place:][1:])
            order = type_.order_without(axis)
            node.output.type = replace(type_, shape=type_.shape[:axis] + type_.shape[axis + 1 :], order=order)
            node.attrs["private"] = True
            node.remark("only one row of it is kept at a time")
            return
