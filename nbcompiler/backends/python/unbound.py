"""Which values may be `unbound`, the value of a variable that has none. Only those need a test where they are used."""

from __future__ import annotations

import ast

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.literals import UNBOUND

READS, WRITES = ("py::read_cell", "prim::Load"), ("py::write_cell", "prim::Store")


def deleted_by(syntax: ast.AST) -> set[str]:
    """The variables that some syntax may leave with no value."""
    names = {node.id for node in ast.walk(syntax) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del)}
    return names | {node.name for node in ast.walk(syntax) if isinstance(node, ast.ExceptHandler) and node.name}


def maybe_unbound(graph: Graph) -> set[Value]:
    found, count = set[Value](), -1
    while count != (count := len(found)):
        for node in graph.walk():
            found.update(_unbound_outputs(node, found))
    return found


def _unbound_outputs(node: Node, known: set[Value]) -> list[Value]:
    match node.kind:
        case "prim::Constant":
            return node.outputs if node.attrs["value"] is UNBOUND else []
        case "py::peek":
            return node.outputs
        case "prim::Load":
            return node.outputs if node.attrs.get("unsure") else []
        case "py::read_cell":
            return [] if _is_always_filled(node.inputs[0], known) else node.outputs
        case "py::snippet":
            code = node.attrs["code"]
            unsure = {name for name, value in zip(code.values, node.inputs) if value in known} | deleted_by(code.syntax)
            return [value for name, value in zip(code.results, node.outputs[2:]) if name in unsure]
        case "prim::If" | "prim::Try":
            return [
                value for k, value in enumerate(node.outputs) if any(arm.results[k] in known for arm in node.blocks)
            ]
        case "prim::Loop":
            (body,) = node.blocks
            jumps = [inner.inputs for inner in body.walk() if inner.kind in ("prim::BreakStmt", "prim::ContinueStmt")]
            sources = node.inputs[2:], body.results[1:], *jumps
            slots = {k for values in sources for k, value in enumerate(values[: len(node.outputs)]) if value in known}
            return [value for k in slots for value in (body.params[k + 1], node.outputs[k])]
    return []


def _is_always_filled(cell: Value, known: set[Value]) -> bool:
    first = min(cell.users, key=lambda user: (user.ancestor_in(cell.node.block) or user).position)
    if cell.node.kind != "py::new_cell" or first.kind != "py::write_cell" or first.block is not cell.node.block:
        return False
    deleters = (user for user in cell.users if "code" in user.attrs and deleted_by(user.attrs["code"].syntax))
    return not any(deleters) and not any(user.kind in WRITES and user.inputs[1] in known for user in cell.users)
