"""Take an element of a structured array field by field, since each field is a plain array that can be read ahead.

p = particles[i]         ->    particles["x"][i]    # for its check of the index
p["x"] += p["v"]               particles["x"][i] += particles["v"][i]
"""

from __future__ import annotations

import numpy as np

from nbcompiler.ir.control import Loop, drop_outputs, unchecked
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.lattice import widen
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import Scalar
from nbcompiler.passes.calls.context import Call, example_of
from nbcompiler.passes.types.type_rules import is_reached, type_at_use
from nbcompiler.passes.types.unroll_tuples import as_usual_case

ACCESSES = ("py::getitem", "py::setitem")


def read_by_field(node: Node, call: Call) -> bool:
    example = example_of(array := unchecked(node.inputs[0]), call)
    names = getattr(getattr(example, "dtype", None), "names", None)
    if not names or type(example) is not np.ndarray or not is_reached(node):
        return False
    if node.kind == "builtins::len":
        _on_field(node, array, names[0], node.kind, [])
        return True
    if node.kind != "py::getitem" or example.ndim != 1 or not _is_element(node, names):
        return False
    index = node.inputs[1]
    for user in list(node.output.users):
        user.set_input(0, (own := Cursor(user).clone(node, {})).output)
        _on_field(user, array, user.inputs[1].constant, user.kind, [index, *user.inputs[2:]])
        own.move_before(user)
    _on_field(node, array, names[0], node.kind, [index])
    assert node.parent is not None
    drop_outputs(node.parent, node.parent.outputs)
    return True


def _is_element(lookup: Node, names: tuple[str, ...]) -> bool:
    """An element is a view, so it can be looked up again for each use. An index that is no int may make a copy."""
    index, uses = lookup.inputs[1], lookup.output.uses
    is_integer = isinstance(type_ := widen(type_at_use(index)), Scalar) and type_.dtype.kind in "iu"
    loop = index.node.parent if index.node.kind == "prim::Param" else None
    is_counter = loop is not None and index is Loop(loop).item and _is_range(Loop(loop).iterable)
    is_one_statement = all(user.source and lookup.source and user.source.line == lookup.source.line for user, _ in uses)
    are_fields = all(user.kind in ACCESSES and not slot and user.inputs[1].constant in names for user, slot in uses)
    return is_integer and are_fields and (is_counter or is_one_statement)


def _is_range(iterable: Value) -> bool:
    return [value.node.kind for value in iterable.node.inputs] == ["builtins::range"]


def _on_field(node: Node, array: Value, name: str, kind: str, operands: list[Value]) -> None:
    cursor = Cursor(node)
    field = cursor.value("py::entry", [array], key=name)
    with cursor.before(as_usual_case(node, cursor.value("py::foreseen", [field])).end):
        cursor.anchor.set_inputs(cursor.insert(kind, [field, *operands], [v.type for v in node.outputs]).outputs)
