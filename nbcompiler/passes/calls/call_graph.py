"""The call graph, going by the names in functions' code: which may call themselves, and how large each is in all."""

from __future__ import annotations

import dis
from collections.abc import Iterable
from types import FunctionType

from nbcompiler.frontend.unit import Unit, code_objects
from nbcompiler.ir.graph import Node
from nbcompiler.ops.values.classes import class_attribute
from nbcompiler.ops.values.scripted import original
from nbcompiler.ops.values.variables import read_cell


def _callees(caller: FunctionType, names: Iterable[str], cls: type | None = None) -> list[FunctionType]:
    if cls is None:
        named = [*map(caller.__globals__.get, names), *map(read_cell, caller.__closure__ or ())]
    else:
        named = [class_attribute(cls, name) for name in names]
    return [f for f in map(original, named) if isinstance(f, FunctionType) and f.__globals__ is caller.__globals__]


def _names_in(function: FunctionType) -> list[str]:
    return [name for code in code_objects(function.__code__) for name in code.co_names]


def _reached(function: FunctionType, cls: type | None = None) -> set[FunctionType]:
    pending, seen = [function], set[FunctionType]()
    while pending:
        caller = pending.pop()
        callees = set(_callees(caller, _names_in(caller), cls))
        pending += callees - seen
        seen |= callees
    return seen


def is_recursive(function: FunctionType, cls: type | None = None) -> bool:
    """Whether the globals that a function names lead back to it; or, given a class, the methods that it names."""
    return function in _reached(function, cls)


def names_reached(function: FunctionType) -> set[str]:
    """The globals and attributes that a function and its helpers name."""
    return {name for each in (function, *_reached(function)) for name in _names_in(each)}


def inlined_size(function: FunctionType, known: dict[FunctionType, int]) -> int:
    """In instructions, with each helper counted wherever it is named. `known` holds the answers so far."""
    if function not in known:
        known[function] = 0
        steps = [step for code in code_objects(function.__code__) for step in dis.get_instructions(code)]
        callees = _callees(function, (step.argval for step in steps if step.opname == "LOAD_GLOBAL"))
        known[function] = len(steps) + sum(inlined_size(callee, known) for callee in callees)
    return known[function]


def times_running(unit: Unit, call: Node) -> int:
    """How many of the inlined calls around a node are calls of this function."""
    lines = range(unit.body[0].lineno, (unit.body[-1].end_lineno or 0) + 1)
    frames = call.source.stack() if call.source else []
    return sum(
        (frame.file.name, frame.function) == (unit.file.name, unit.name) and frame.line in lines for frame in frames
    )
