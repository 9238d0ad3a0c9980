"""Give an array a new name once its `.shape` is assigned, since a value has only one type.

The op still changes the array itself, and gives it back. If nothing else can hold the array, native code takes a view.
This waits for types, since an object of the user's may have a `shape` too.

    py::setattr[name="shape"](%x, %shape)         %x.1 = py::set_shape[is_alone=True](%x, %shape)
    %y = py::mul(%x, %two)                  ->    %y = py::mul(%x.1, %two)
"""

from __future__ import annotations

from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.types import Array
from nbcompiler.ops.python import OPERATORS

MAKERS = {f"np::{name}{like}" for name in ("empty", "zeros", "ones", "full") for like in ("", "_like")}
MAKERS |= {f"np::{name}" for name in ("ndarray", "array", "copy", "arange", "linspace")}


def rename_reshaped(graph: Graph) -> bool:
    changed = False
    for node in graph.walk():
        if node.kind == "py::setattr" and node.attrs["name"] == "shape" and isinstance(node.inputs[0].type, Array):
            node.kind, node.attrs = "py::set_shape", {}
            old, new = node.inputs[0], node.add_output(hint=node.inputs[0].hint)
            for user, slot in [use for use in old.uses if new.is_visible_at(use.node)]:
                user.set_input(slot, new)
        if node.kind == "py::set_shape" and node.attrs.get("is_alone") != (is_alone := _is_alone(node)):
            node.attrs["is_alone"], changed = is_alone, True
    return changed


def _is_alone(node: Node) -> bool:
    """Whether the array was made in this block, and nothing has kept it since."""
    array = node.inputs[0]
    return (
        array.node.block is node.block
        and _makes_array(array.node)
        and all(user is node or _lets_go(user, slot) for user, slot in array.uses)
    )


def _makes_array(node: Node) -> bool:
    if node.kind == "py::method":
        return node.attrs["name"] in ("copy", "flatten")
    if node.kind == "py::set_shape":
        return bool(node.attrs["is_alone"])
    return node.kind in OPERATORS or (node.kind in MAKERS and "copy" not in node.attrs.get("keywords", ()))


def _lets_go(user: Node, slot: int) -> bool:
    if user.kind == "py::getattr":
        return user.attrs["name"] in ("shape", "size", "ndim")
    return user.kind in (*OPERATORS, "builtins::len") or (user.kind == "py::setitem" and slot == 0)
