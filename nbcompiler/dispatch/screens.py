"""Screens: the few cheap tests by which a call is seen to be one that has been judged before.

A guard proves that compiled code is right, and costs as much as a small function does. A screen only sends a call to
the user's own code, which is always right. So it tests no more than could change the verdict, and can stand inline.

    def blend(a, b): return 0.5 * (a + b)    ->    type(a) is float and type(b) is float
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.literals import UNBOUND, is_array_dtype
from nbcompiler.ir.types import Array, Literal, Object, Type
from nbcompiler.ops.python import IN_PLACE, OPERATORS
from nbcompiler.ops.values.typeof import LONGEST_LITERAL, type_of
from nbcompiler.ops.values.variables import Variable
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.calls.remove_recursion import RecursionLimit
from nbcompiler.passes.regions.cost_model import Estimate, Threshold, is_exact
from nbcompiler.passes.regions.report import generic_graph
from nbcompiler.passes.regions.size_bounds import LENGTH, MAY_FAIL, Path, value_at
from nbcompiler.passes.types.type_rules import warm_nodes
from nbcompiler.tasks.sources import is_users_definition

NEED_SCALARS = ("py::truth", "builtins::range", "builtins::int", "builtins::float", "builtins::min", "builtins::max")
OPS_FOR_A_TEST = 4
"""Where both ways give the same bits, a function with no loop gets one test for this many of its ops."""


class Check(NamedTuple):
    template: str
    """An expression with a `{}` for each path, and a `{operand}`."""
    paths: tuple[Path, ...] = ()
    operand: Any = None


Screen = tuple[Check, ...]


def screen_text(screen: Screen, root: Callable[[Value | Variable], str], name: Callable[[Any], str]) -> str:
    builtins = {"type": name(type), "next": name(next)}
    tests = (
        template.format(*(path.text(root(path.root)) for path in paths), operand=name(operand), **builtins)
        for template, paths, operand in screen
    )
    return " and ".join(tests) or "True"


def may_fail(screen: Screen) -> bool:
    """An array's own attributes are safe to read once its class has been tested."""
    paths = [path for check in screen for path in check.paths]
    return any(isinstance(path.root, Variable) or _without_size(path).steps for path in paths)


def _without_size(path: Path) -> Path:
    return Path(path.root, path.steps[:-1]) if path.steps[-1:] == ("size",) else path


def size_checks(thresholds: Iterable[Threshold], values: dict[Value, Any]) -> Iterator[Check]:
    """That a call is below some thresholds. `values` are inputs of the types that they were found for."""
    for sizes, least in thresholds:
        for root in (Path(path.root) for path in sizes):
            yield Check("{type}({}) is {operand}", (root,), type(value_at(root, values)))
        yield Check(" * ".join(["{}"] * len(sizes)) + f" < {least}", sizes)


def type_checks(graph: Graph, call: Call, is_for_size: bool, is_mixed: bool) -> list[Check] | None:
    """That a call is of the same kind as this one. None if no cheap test can tell.

    The stretches of a mixed call test what reaches them, so here nothing inside its arguments is looked at.
    """
    bounds, nodes = Estimate(list(graph.block), regions_only=True).bounds, list(_all_nodes(graph))
    loops = [node for node in nodes if node.kind == "prim::Loop"]
    has_loop, is_brief = bool(loops), not loops or any(loop.attrs.get("recursive") for loop in loops)
    arithmetic = _may_be_on_arrays(nodes)
    if not has_loop and len(arithmetic) < 2 and not any(node.op.startswith("np::") for node in arithmetic):
        arithmetic = []
    watched = [value for value in graph.inputs if value.type == Literal(None)]  # an option may turn on more work
    watched += [value for value in graph.inputs if has_loop and (value.uses or isinstance(value.type, Literal))]
    watched += [n.output for n in nodes if has_loop and n.kind == "py::peek" and _hides_its_size(n.output.type)]
    watched += [value for node in arithmetic for value in node.inputs]
    paths = [
        path for value in watched if (path := bounds.path(value)) and not {"shape", "size", LENGTH} & set(path.steps)
    ]
    paths = [Path(path.root) if is_mixed else path for path in paths]
    paths = [path for path in dict.fromkeys(paths) if not isinstance(path.root, RecursionLimit)]
    if is_exact(nodes):
        paths = paths[: max(2, len(arithmetic) // OPS_FOR_A_TEST, 0 if is_brief else len(graph.inputs) + 2)]

    values, checks = dict(zip(graph.inputs, call.arguments)), list[Check]()
    for path in paths:
        try:
            value, owner = value_at(path, values), value_at(Path(path.root), values)
        except MAY_FAIL:  # the function itself sets that attribute
            continue
        if (own := _checks_of(path, value, has_loop, is_for_size)) is None:
            return None
        checks += [Check("{type}({}) is {operand}", (Path(path.root),), type(owner)), *own]
    for param, value in values.items() if call.has_annotations else ():
        if isinstance(value, tuple) or (own := _checks_of(Path(param), value, False, False, is_checked=True)) is None:
            return None
        checks += own
    checks += [Check("{operand}({})", (Path(graph.inputs[slot]),), holds) for slot, holds in call.tests]
    for source, value in () if is_brief else call.assumptions.values():
        if isinstance(source, Variable) and is_users_definition(value):  # an edited helper may have a native form
            checks.append(Check("{} is {operand}", (Path(source),), value))
        elif value is UNBOUND and isinstance(source, Variable):
            return None
    return checks


def _checks_of(
    path: Path, value: Any, has_loop: bool, is_for_size: bool, is_checked: bool = False
) -> list[Check] | None:
    checks = [Check("{type}({}) is {operand}", (path,), type(value))]
    if value is UNBOUND:
        return []
    if type(value) is int and value.bit_length() > 63:
        return None
    if type(value) is str and has_loop and len(value) <= LONGEST_LITERAL:  # it was priced as a constant
        return [*checks, Check(f"{{}}.__len__() <= {LONGEST_LITERAL}", (path,))]
    if type(value) is np.ndarray and not is_for_size:
        if is_array_dtype(value.dtype) and not isinstance(type_of(value), Array):
            return None  # only its strides tell it from an array that native code takes
        checks.append(Check("{}.ndim == " + str(value.ndim), (path,)))
        is_usual = value.dtype.char in "fd" and is_array_dtype(value.dtype)  # no other dtype has more native forms
        of_dtype = Check("{}.dtype == {operand}", (path,), value.dtype)
        return checks if is_usual and not is_checked else [*checks, of_dtype]
    if has_loop and type(value) is FunctionType:
        return [*checks, Check("{}.__code__ is {operand}", (path,), value.__code__)]
    return checks


def _hides_its_size(type_: Type) -> bool:
    return isinstance(type_, Object) or (isinstance(type_, Literal) and type(type_.value) is str)


def _all_nodes(graph: Graph) -> Iterator[Node]:
    for node in warm_nodes(list(graph.block)):
        yield from _all_nodes(generic_graph(node)) if node.kind == "prim::Region" else [node]


def _may_be_on_arrays(nodes: list[Node]) -> list[Node]:
    """The arithmetic that other arguments could make array work: whatever does not end in a need for a scalar."""
    scalars, found = set[Value](), []
    for node in reversed(nodes):
        kind = node.op
        is_arithmetic = kind in OPERATORS or kind in IN_PLACE or kind.startswith(("np::", "scipy::", "builtins::abs"))
        if kind in NEED_SCALARS or kind.startswith("math::") or (kind in OPERATORS and node.output in scalars):
            scalars.update(node.inputs if len(node.inputs) > 1 or not kind.endswith(("min", "max")) else ())
        elif is_arithmetic or (kind == "py::method" and hasattr(np.ndarray, node.attrs["name"])):
            found.append(node)
    return found[::-1]


def as_screen(checks: Iterable[Check]) -> Screen:
    """Each check once. Operands are compared by identity, since some are the user's."""
    return tuple({(check.template, check.paths, id(check.operand)): check for check in checks}.values())
