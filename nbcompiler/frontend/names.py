"""The part of the emitter that knows where each variable lives."""

from __future__ import annotations

import ast
import dis
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from nbcompiler.frontend import scopes
from nbcompiler.frontend.snippets import Snippet
from nbcompiler.frontend.unit import Unit, code_objects
from nbcompiler.ir.graph import Graph, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import Level
from nbcompiler.ir.types import ANY
from nbcompiler.ops.typeof import Scripted
from nbcompiler.ops.variables import CellVariable, Variable


class NameEmitter(Cursor):
    """A local is loaded and stored, unless an inner function shares it through a cell. Other names are `Variable`s.

    A cell's top-level variables are both: locals, so that loops over them compile, and published on each assignment.
    """

    def __init__(self, unit: Unit) -> None:
        super().__init__(Graph(Level.EMITTED).block.end)
        self.unit = unit
        self.source = unit.range_of(unit.body[0])
        assigned = scopes.written(unit.body) | set(unit.parameters)
        if unit.is_top_level:
            self.locals, shared = assigned - rebound_by_functions(unit.namespace), set[str]()
        else:
            own = assigned - scopes.declared(unit.body, ast.Global) - set(unit.cells)
            shared = scopes.captured_by_reference(unit.body) & own
            self.locals = own - shared
        self.cells = {name: self.value("py::new_cell") for name in sorted(shared)}
        for name in unit.parameters:
            self.store(name, self.graph.block.head.add_output(hint=name))
        for name in sorted(self.locals) if unit.is_top_level else []:
            self._reload(name)

    @contextmanager
    def at(self, syntax: ast.stmt | ast.expr) -> Iterator[None]:
        outer, self.source = self.source, self.unit.range_of(syntax)
        yield
        self.source = outer

    def _variable(self, name: str) -> Variable:
        cell = self.unit.cells.get(name)
        return Variable(self.unit.namespace, name) if cell is None else CellVariable(cell, name)

    def _reload(self, name: str) -> None:
        self.insert("prim::Store", [self.value("py::peek", variable=self._variable(name))], name=name, unsure=True)

    def load(self, name: str) -> Value:
        if name in self.cells:
            value = self.value("py::read_cell", [self.cells[name]])
        elif name not in self.locals:
            value = self.value("py::peek", variable=self._variable(name))
        elif self.unit.is_top_level:
            value = self.value("prim::Load", name=name, unsure=True)
        else:
            return self.value("prim::Load", name=name)
        return self.insert("py::bound", [value], name=name, local=name in self.cells).add_output(hint=name)

    def store(self, name: str, value: Value, **unsure: Any) -> None:
        value.suggest_name(name)
        if name in self.cells:
            self.insert("py::write_cell", [self.cells[name], value])
            return
        if name in self.locals:
            self.insert("prim::Store", [value], name=name, **unsure)
        if name not in self.locals or self.unit.is_top_level:
            self.insert("py::publish", [value], variable=self._variable(name))

    def snippet(self, syntax: ast.stmt | ast.expr) -> tuple[Value, Value]:
        """Leave some syntax to Python. Gives how it ended, and its value."""
        assigned = scopes.written([syntax])
        names = sorted(scopes.mentioned(syntax) | assigned)
        values = [] if self.unit.is_top_level else [name for name in names if name in self.locals]
        cells = {name: self.graph.constant(self.unit.cells[name]) for name in names if name in self.unit.cells}
        cells |= {name: self.cells[name] for name in names if name in self.cells}
        results = [name for name in values if name in assigned]
        code = Snippet(self.unit, syntax, values, list(cells), results, sorted(assigned - {*values, *cells}))
        inputs = [*(self.value("prim::Load", name=name, unsure=True) for name in values), *cells.values()]
        way, value, *outputs = self.insert("py::snippet", inputs, [ANY] * (2 + len(results)), code=code).outputs
        for name, output in zip(results, outputs):
            self.store(name, output, unsure=True)
        for name in sorted(assigned & self.locals) if self.unit.is_top_level else []:
            self._reload(name)
        return way, value


def rebound_by_functions(namespace: dict[str, Any]) -> set[str]:
    """The globals that some function or method of a namespace assigns, and that any call may therefore change."""
    members = list(namespace.values())
    members += [member for value in members if type(value) is type for member in vars(value).values()]
    functions = [member.py_func if issubclass(type(member), Scripted) else member for member in members]
    own = [f for f in functions if type(f) is FunctionType and f.__globals__ is namespace]
    return {name for function in own for name in _stored_globals(function.__code__)}


@lru_cache(maxsize=4096)
def _stored_globals(code: CodeType) -> frozenset[str]:
    steps = (step for inner in code_objects(code) for step in dis.get_instructions(inner))
    return frozenset(step.argval for step in steps if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"))
