"""Which functions may call themselves, going by the names in their code."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from nbcompiler.frontend.unit import Unit, code_objects
from nbcompiler.ir.graph import Node
from nbcompiler.ops.classes import class_attribute
from nbcompiler.ops.typeof import Scripted
from nbcompiler.ops.variables import read_cell


def original(value: Any) -> Any:
    return value.py_func if isinstance(value, Scripted) else value


def is_recursive(function: FunctionType, cls: type | None = None) -> bool:
    """Whether the globals that a function names lead back to it; or, given a class, the methods that it names."""
    pending, seen = [function], set[FunctionType]()
    while pending:
        caller = pending.pop()
        names = [name for code in code_objects(caller.__code__) for name in code.co_names]
        if cls is None:
            named = [*map(caller.__globals__.get, names), *map(read_cell, caller.__closure__ or ())]
        else:
            named = [class_attribute(cls, name) for name in names]
        callees = {
            f for f in map(original, named) if isinstance(f, FunctionType) and f.__globals__ is function.__globals__
        }
        pending += callees - seen
        seen |= callees
    return function in seen


def times_running(unit: Unit, call: Node) -> int:
    """How many of the inlined calls around a node are calls of this function."""
    lines = range(unit.body[0].lineno, (unit.body[-1].end_lineno or 0) + 1)
    frames = call.source.stack() if call.source else []
    return sum(
        (frame.file.name, frame.function) == (unit.file.name, unit.name) and frame.line in lines for frame in frames
    )
