"""A closure that is passed in is compiled for its code, and not for its identity.

A sweep makes a new closure for each value of a parameter. What it captures is read before the region starts, as a
global is, so one compilation serves them all.

    %y = py::call(%f : Object["closure"], %x)    ->    %k = py::captured[index=0](%f)
                                                       %y = py::mul(%k, %x)
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

from nbcompiler.frontend.unit import Unit, unit_of
from nbcompiler.ir.control import unchecked
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ops.values.typeof import closure_type, is_definition
from nbcompiler.ops.values.variables import read_cell
from nbcompiler.passes.calls.context import Call, example_of


@dataclass(frozen=True)
class Lifted:
    """A closure's code as a unit that takes what it captures as arguments."""

    function: FunctionType
    takes_cells: bool = False

    @property
    def inner(self) -> Unit:
        unit = unit_of(self.function)
        values, cells = ([], list(unit.cells)) if self.takes_cells else (list(unit.cells), [])
        return replace(unit, cells={}, captured_values=values, captured_cells=cells)


def closure_called_by(call: Node, context: Call) -> FunctionType | None:
    """The example of a call's callee, if the guards hold every other one to the same code."""
    callee = unchecked(call.inputs[0])
    is_guarded = callee.node.kind == "py::captured" or callee in call.graph.inputs
    function: Any = example_of(callee, context) if is_guarded else None
    if not closure_type(function) or (callee in call.graph.inputs and callee.type != closure_type(function)):
        return None
    shares_cell = any(cell is given for cell in function.__closure__ or () for given in context.arguments)
    return None if shares_cell else function


def captures_of(call: Node, function: FunctionType) -> list[Value]:
    """A captured function or module is part of the closure's type, and so is a constant."""
    cursor, callee = Cursor(call), call.inputs[0]
    source = unchecked(callee)

    def capture(index: int, value: Any) -> Value:
        if is_definition(value) and not closure_type(value):
            return call.graph.constant(value)
        return cursor.value("py::captured", [source], index=index)

    return [capture(index, read_cell(cell)) for index, cell in enumerate(function.__closure__ or ())]
