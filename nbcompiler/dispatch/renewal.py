"""Keeps a variant when an unchanged `def` has been run again.

That makes a new function object, which takes over the old one's `Script`. A variant that has inlined the old one is
right for the new one too, so only its tests of identity need to change.
"""

from __future__ import annotations

from functools import partial
from types import FunctionType
from typing import Any

from nbcompiler.dispatch.screens import Screen
from nbcompiler.ir.graph import Graph
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.types import Literal
from nbcompiler.ops.values.scripted import ATTRIBUTE, script_of
from nbcompiler.ops.values.variables import Variable
from nbcompiler.passes.calls.context import Assumption, Call
from nbcompiler.passes.regions.report import generic_graph

Successors = dict[int, FunctionType]
"""By the `id` of the function that each has replaced."""


def successors_in(call: Call, placed: Graph) -> Successors:
    """Empty if the graph uses one of the old functions as a value, since it would go on giving that very object."""
    found = {}
    for source, old in call.assumptions.values():
        if type(old) is FunctionType and isinstance(source, Variable) and (new := source.get()) is not old:
            if (script := script_of(new)) and vars(old).get(ATTRIBUTE) is script:
                found[id(old)] = new
    parts = [placed, *map(generic_graph, placed.find("prim::Region"))] if found else []
    for value in (value for part in parts for node in part.walk() for value in node.outputs if value.uses):
        literals = (leaf.value for leaf in leaves(value.type) if isinstance(leaf, Literal))
        if any(id(held) in found for held in (value.constant, *literals)):
            return {}
    return found


def renewed_assumption(assumption: Assumption, successors: Successors) -> Assumption:
    def current(value: Any) -> Any:
        return successors.get(id(value), value)

    source, value = assumption
    if isinstance(source, partial):
        return partial(source.func, *map(current, source.args)), value
    return source, current(value) if isinstance(source, Variable) and source.get() is current(value) else value


def renewed_screen(screen: Screen | None, successors: Successors) -> Screen | None:
    return screen and tuple(
        check._replace(operand=successors.get(id(check.operand), check.operand)) for check in screen
    )
