"""Check annotations against the types that inference found, and then drop them.

Annotations are optional and never convert anything. Python ignores hints, so an ordinary one is checked only under
`--strict`, while `Array`, `annotate` and interfaces always are. A value passes if `typing` would take it, so an int is
a float, and NumPy's scalars count as Python's. Only a certain mismatch is refused.

    py::expect[name="x", annotation=<Array>](%x : float)    ->    CompileError
"""

from __future__ import annotations

import inspect
import numbers
import types
import typing
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.lattice import widen
from nbcompiler.ir.types import Array, Holder, Object, Record, Ref, Type, alternatives, class_in
from nbcompiler.ops import markers
from nbcompiler.ops.values.typeof import type_of
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.types.type_rules import live_nodes, type_at_use
from nbcompiler.tasks import Future

NUMBERS: dict[Any, Any] = {
    bool: (bool, np.bool_),
    int: (numbers.Integral, np.bool_),
    float: (numbers.Real, np.bool_),
    complex: (numbers.Complex, np.bool_),
}
COLLECTIONS = (list, dict, set)
CONTAINERS = {cls.__name__: cls for cls in (list, dict, set, tuple, str, int, complex, Future)}


def check_annotations(graph: Graph, call: Call) -> None:
    live = set(live_nodes(graph.block))
    for node in graph.find("py::expect"):
        if not (call.strict or node.attrs["name"] == markers.ANNOTATED_VALUE or _is_marker(node.attrs["annotation"])):
            node.destroy()
            continue
        call.has_annotations = True
        found, annotation = alternatives(widen(type_at_use(node.inputs[0]))), node.attrs["annotation"]
        problems = [_problem(type_, annotation) for type_ in found]
        if not all(problems) and call.arguments and _is_about_argument(node):
            slot = graph.inputs.index(node.inputs[0])
            problems = [_problem_in_items(call.arguments[slot], annotation)]
            call.tests.append((slot, partial(_has_fitting_items, annotation=annotation, passed=set())))
        if node in live and problems and all(problems):
            wanted = annotation.__name__ if isinstance(annotation, type) else str(annotation).replace("typing.", "")
            advice = "Give it a value of that type, or change the annotation."
            raise CompileError(f"{node.attrs['name']} is annotated as {wanted}, but {problems[0]}", node.source, advice)
        node.destroy()


def _is_marker(annotation: Any) -> bool:
    """Whether an annotation, or a part of it, was written for this compiler."""
    if isinstance(annotation, markers.ArraySpec) or annotation is markers.Array:
        return True
    is_interface = isinstance(annotation, type) and annotation in markers.INTERFACES
    return is_interface or any(map(_is_marker, typing.get_args(annotation)))


def _is_about_argument(node: Node) -> bool:
    """Whether an annotation gives the items of one of the caller's containers, which nothing has had time to change."""
    (value,), before = node.inputs, node.previous
    while before.kind in ("prim::Constant", "py::expect"):
        before = before.previous
    is_container = isinstance(value.type, Object) and _class_of(value.type) in COLLECTIONS
    return (
        is_container
        and before is value.node is node.graph.block.head
        and bool(typing.get_args(node.attrs["annotation"]))
    )


def _first_items(container: Any) -> tuple[Any, ...]:
    """Just the first item, or key and value, so that a call takes no longer for a long container."""
    return next(iter(container.items()), ()) if type(container) is dict else tuple(islice(container, 1))


def _problem_in_items(value: Any, annotation: Any) -> str | None:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        problems = [_problem_in_items(value, part) for part in parts]
        return problems[0] if all(problems) else None
    if type(value) in COLLECTIONS and origin is type(value):
        if any(map(_problem_in_items, items := _first_items(value), parts)):
            return f"it holds {' to '.join(type(item).__name__ for item in items)}"
    return _problem(widen(type_of(value)), annotation)


def _has_fitting_items(container: Any, annotation: Any, passed: set[tuple[type, ...]]) -> bool:
    """Of a number or a string only the class matters, so its verdict is remembered."""
    classes = tuple(map(type, _first_items(container)))
    if classes not in passed:
        if _problem_in_items(container, annotation):
            return False
        passed.update([classes] if all(issubclass(cls, numbers.Number | str) for cls in classes) else [])
    return True


def _class_of(type_: Type) -> type | None:
    return CONTAINERS.get(type_.name) if isinstance(type_, Object) else class_in(type_)


def _problem(type_: Type, annotation: Any) -> str | None:
    cls, origin, parts = _class_of(type_), typing.get_origin(annotation), typing.get_args(annotation)
    if cls is None or annotation is Any:
        return None
    mismatch = f"it is {type_ if isinstance(type_, Array | Record) else cls.__name__}"
    if origin in (typing.Union, types.UnionType):
        return mismatch if all(_problem(type_, part) for part in parts) else None
    if isinstance(annotation, markers.ArraySpec):
        return None if isinstance(type_, Array) and annotation.allows(type_.dtype, type_.shape) else mismatch
    meanings = ((markers.Array, np.ndarray), (None, type(None)))
    wanted = next((cls for written, cls in meanings if annotation is written), origin or annotation)
    if not isinstance(wanted, type) or getattr(wanted, "_is_protocol", False) or origin is typing.Annotated:
        return None
    if wanted in markers.INTERFACES:
        return _missing_method(cls, wanted)
    if typing.is_typeddict(wanted) or not issubclass(cls, NUMBERS.get(wanted, wanted)):
        return None if typing.is_typeddict(wanted) else mismatch
    if origin is Future and isinstance(type_, Holder):
        problems = [_problem(item, parts[0]) for item in alternatives(widen(type_.item))]
        return f"it is {type_}" if problems and all(problems) else None
    if origin in (list, dict) and isinstance(type_, Ref):
        for (_, field), part in zip(type_.fields, parts):
            if (held := alternatives(widen(field))) and all(_problem(item, part) for item in held):
                return f"it holds {field}"
    if origin is tuple and isinstance(type_, Record) and parts:
        items = [parts[0]] * len(type_.fields) if parts[-1] is ... else parts
        wrong = (all(_problem(t, item) for t in alternatives(widen(field))) for field, item in zip(type_.fields, items))
        return mismatch if len(items) != len(type_.fields) or any(wrong) else None
    return None


def _missing_method(cls: type, interface: type) -> str | None:
    for name, declared in vars(interface).items():
        if callable(declared):
            if not callable(own := getattr(cls, name, None)):
                return f"{cls.__name__} has no method {name}"
            wanted = inspect.signature(declared)
            try:
                inspect.signature(own).bind(*wanted.parameters)
            except TypeError:
                return f"{cls.__name__}.{name} does not take {wanted}"
    return None
