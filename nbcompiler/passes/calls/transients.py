"""Iterators and functions that are made for just one use, and so can be inlined there and never made at all."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Iterator
from types import FunctionType

from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import CONTAINERS, NEVER, Literal, Ref, alternatives
from nbcompiler.library.tracing.rules import formulas_for
from nbcompiler.ops.values.classes import class_attribute
from nbcompiler.ops.values.scripted import original
from nbcompiler.passes.types.type_rules import ITERATORS, type_at_use

MAKE_FUNCTIONS = (operator.itemgetter, operator.attrgetter, functools.partial)
MAY_CHANGE = frozenset(f"py::{name}" for name in ("call", "method", "snippet", "setitem", "delitem", "iadd", "ior"))
"""An iterator may look at its source when it is made, so it is not moved past these."""


def is_generator_function(function: object) -> bool:
    return isinstance(source := original(function), FunctionType) and inspect.isgeneratorfunction(source)


def only_class(instance: Value) -> type | None:
    members = [member for member in alternatives(instance.type) if member != Literal(None)]
    return members[0].cls if len(members) == 1 and isinstance(members[0], Ref) else None


def has_own(instance: Value, name: str) -> bool:
    return any(isinstance(t, Ref) and t.field(name) != NEVER for t in alternatives(instance.type))


def has_generator_method(instance: Value, name: str) -> bool:
    return (cls := only_class(instance)) is not None and is_generator_function(class_attribute(cls, name))


def _is_iterator(node: Node) -> bool:
    if node.kind == "py::apply":
        return node.inputs[0].constant is zip
    if node.kind == "py::call":
        return is_generator_function(callee := node.inputs[0].constant) or bool(formulas_for(Iterator, callee))
    if node.kind == "py::method":
        return has_generator_method(node.inputs[0], node.attrs["name"])
    return node.kind in ITERATORS or (node.kind == "py::snippet" and node.attrs["code"].inner is not None)


def _is_function(node: Node) -> bool:
    if node.kind == "py::getattr":
        return (cls := only_class(node.inputs[0])) in CONTAINERS and callable(getattr(cls, node.attrs["name"], None))
    return node.kind == "py::closure" or (node.kind == "py::call" and _is_among(node.inputs[0], MAKE_FUNCTIONS))


def _is_among(value: Value, constants: tuple[object, ...]) -> bool:
    return any(value.constant is constant for constant in constants)


def is_transient(value: Value) -> bool:
    if len(value.uses) != 1 or not (_is_function(node := value.node) or _is_iterator(node)):
        return False
    user = value.users[0].ancestor_in(node.block)
    if user is None or len(enclosing_loops(value.users[0])) != len(enclosing_loops(node)):
        return False
    is_inert = _is_function(node) or (node.kind == "py::call" and is_generator_function(node.inputs[0].constant))
    while not is_inert and (node := node.next) is not user:
        if any(inner.kind in MAY_CHANGE and not (_is_iterator(inner) or _is_function(inner)) for inner in node.walk()):
            return False
    return True


def is_lazy(value: Value) -> bool:
    return _is_iterator(value.node) and is_transient(value)


def parts_of(value: Value) -> list[Node]:
    """The nodes that make a transient value, and the transient values that it is made from, in order."""
    return (
        [*(part for given in value.node.inputs for part in parts_of(given)), value.node] if is_transient(value) else []
    )


def is_typed(value: Value) -> bool:
    """Whether inference has reached a value; or if it is transient, what it is made from."""
    if value.node.kind == "py::iterable" or is_transient(value):
        return all(map(is_typed, value.node.inputs))
    return type_at_use(value) != NEVER


def made_again(cursor: Cursor, parts: list[Node], original_user: Node) -> dict[Value, Value]:
    """Give each arm of a branch its own copy of some transient values, so that the native one can lose its copy."""
    renaming: dict[Value, Value] = {}
    for part in parts:
        cursor.clone(part.move_before(original_user), renaming)
    return renaming
