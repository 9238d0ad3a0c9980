"""Remove what nothing needs.

This is *dead-code elimination*. A node is needed if it writes, may raise, or gives a value that a needed node uses.
That is marked from the outputs backwards, so a loop variable that only feeds itself goes too. A loop that the user
wrote stays: it may never end.

    %a = scalar::exp(%x)
    %b = scalar::mul(%x, %x)    ->    %b = scalar::mul(%x, %x)
    return (%b)                       return (%b)
"""

from __future__ import annotations

from collections.abc import Iterable

from nbcompiler.ir.control import BRANCHES, Loop, drop_outputs
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.schema import KEPT

FILLED_BY = {"py::new_cell": "py::write_cell", "array::empty": "array::store"}
"""A write to a new cell or array is needed only if something else needs that cell or array."""


def remove_dead_code(graph: Graph) -> None:
    nodes = list(graph.walk())
    roots = [node for node in nodes if _is_root(node)]
    needed = _closure([*roots, *graph.outputs])
    for node in reversed(nodes):
        if node not in needed:
            node.destroy()
        elif node.kind in (*BRANCHES, "prim::Loop"):
            drop_outputs(node, set(node.outputs) - needed)


def _is_root(node: Node) -> bool:
    if node.inputs and FILLED_BY.get(node.inputs[0].node.kind) == node.kind:
        return False
    return bool(node.schema.effects & KEPT) or (node.kind == "prim::Loop" and not Loop(node).is_generated)


def _closure(roots: Iterable[Node | Value]) -> set[Node | Value]:
    needed: set[Node | Value] = set()
    pending = list(roots)
    while pending:
        if (item := pending.pop()) not in needed:
            needed.add(item)
            pending += _needs_of_node(item) if isinstance(item, Node) else _needs_of_value(item)
    return needed


def _needs_of_node(node: Node) -> list[Node | Value]:
    parent = [node.parent] if node.parent else []
    if node.kind == "prim::Loop":
        return [*parent, *node.inputs[:2], Loop(node).again]
    if node.kind in FILLED_BY:
        return [*parent, *node.inputs, *(user for user in node.output.users if user.kind == FILLED_BY[node.kind])]
    results = [] if node.kind in BRANCHES else [value for block in node.blocks for value in block.results]
    return [*parent, *node.inputs, *results]


def _needs_of_value(value: Value) -> list[Node | Value]:
    node = value.node
    owner = node.parent if node.kind == "prim::Param" else node
    if owner is None or owner.kind not in (*BRANCHES, "prim::Loop"):
        return [owner] if owner else []
    slot = node.outputs.index(value)
    if owner.kind in BRANCHES:
        return [owner, *(arm.results[slot] for arm in owner.blocks)]
    slot -= owner is not node
    body = owner.blocks[0]
    return [owner, owner.inputs[2 + slot], body.results[1 + slot], owner.outputs[slot]] if slot >= 0 else [owner]
