"""The part of the emitter that knows where each variable lives."""

from __future__ import annotations

import ast
import copy
import dis
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from types import CodeType, FunctionType
from typing import Any

from nbcompiler.frontend import scopes
from nbcompiler.frontend.comprehensions import as_definition
from nbcompiler.frontend.snippets import Snippet
from nbcompiler.frontend.unit import Unit, code_objects
from nbcompiler.ir.graph import Graph, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import Level
from nbcompiler.ir.types import ANY
from nbcompiler.ops.values.scripted import original
from nbcompiler.ops.values.variables import CellVariable, Variable


class NameEmitter(Cursor):
    """A local is loaded and stored, unless an inner function shares it through a cell. Other names are `Variable`s.

    Some locals must also be found after an exception, so each assignment leaves a copy: a cell's top-level variables
    are published, and those assigned inside `try` or `with` are written to a shadow cell.
    """

    def __init__(self, unit: Unit) -> None:
        super().__init__(Graph(Level.EMITTED).block.end)
        self.unit = unit
        self.source = unit.range_of(unit.body[0])
        self.shadows: dict[str, Value] = {}
        self.private: dict[str, str] = {}
        """The variables of comprehensions, and our own, with the names that keep them apart from all others."""
        assigned = scopes.written(unit.body) | set(unit.parameters)
        if unit.is_top_level:
            self.locals, shared = assigned - rebound_by_functions(unit.namespace), set[str]()
        else:
            own = assigned - scopes.declared(unit.body, ast.Global) - {*unit.cells, *unit.captured_cells}
            shared = scopes.captured_by_reference(unit.body) & own
            self.locals = own - shared | set(unit.captured_values)
        self.cells = {name: self.value("py::new_cell") for name in sorted(shared)}
        if unit.names_itself:
            self.locals.add(unit.name)
            self.store(unit.name, self.graph.block.head.add_output(hint=unit.name))
        for name in unit.captured_values:
            self.store(name, self.graph.block.head.add_output(hint=name), unsure=True)
        self.cells |= {name: self.graph.block.head.add_output(hint=name) for name in unit.captured_cells}
        for name in unit.parameters:
            self.store(name, self.graph.block.head.add_output(hint=name))
        self.reload(self.locals if unit.is_top_level else ())

    @contextmanager
    def at(self, syntax: ast.stmt | ast.expr) -> Iterator[None]:
        outer, self.source = self.source, self.unit.range_of(syntax)
        yield
        self.source = outer

    @contextmanager
    def hiding(self, names: Iterable[str]) -> Iterator[None]:
        outer = self.private
        self.private = outer | {name: f"{name}${len(outer)}" for name in names}
        yield
        self.private = outer

    @contextmanager
    def shadowing(self, names: set[str]) -> Iterator[None]:
        outer = self.shadows
        fresh = [] if self.unit.is_top_level else sorted(names & self.locals - set(outer))
        self.shadows = outer | {name: self.value("py::new_cell") for name in fresh}
        for name in fresh:
            self.insert("py::write_cell", [self.shadows[name], self.current(name)])
        yield
        self.shadows = outer

    def reload(self, names: Iterable[str]) -> None:
        """Set locals from their copies."""
        for name in sorted(self.locals.intersection(names)):
            if self.unit.is_top_level:
                copy = self.value("py::peek", variable=self._variable(name))
            else:
                copy = self.value("py::read_cell", [self.shadows[name]])
            self.insert("prim::Store", [copy], name=name, unsure=True)

    def _variable(self, name: str) -> Variable:
        if name in self.unit.variables:
            return self.unit.variables[name]
        cell = self.unit.cells.get(name)
        return Variable(self.unit.namespace, name) if cell is None else CellVariable(cell, name)

    def current(self, name: str) -> Value:
        """A local's value, or `unbound`."""
        return self.value("prim::Load", name=self.private.get(name, name), unsure=True)

    def load(self, name: str) -> Value:
        if name in self.private or (name in self.locals and not self.unit.is_top_level):
            return self.value("prim::Load", name=self.private.get(name, name))
        if name in self.cells:
            value = self.value("py::read_cell", [self.cells[name]])
        else:
            value = self.current(name) if name in self.locals else self.value("py::peek", variable=self._variable(name))
        return self.insert("py::bound", [value], name=name, local=name in self.cells).add_output(hint=name)

    def store(self, name: str, value: Value, **unsure: Any) -> None:
        value.suggest_name(name)
        if name in self.private or name in self.locals:
            self.insert("prim::Store", [value], name=self.private.get(name, name), **unsure)
        if name in self.private:
            return
        if cell := self.cells.get(name) or self.shadows.get(name):
            self.insert("py::write_cell", [cell, value])
        elif name not in self.locals or self.unit.is_top_level:
            self.insert("py::publish", [value], variable=self._variable(name))

    def _captures(self, names: set[str]) -> tuple[list[str], dict[str, Value]]:
        """Which of some names are handed to Python's code as values, and which as cells."""
        values = sorted(names & {*self.private, *(() if self.unit.is_top_level else self.locals)})
        cells = {name: self.graph.constant(cell) for name, cell in self.unit.cells.items() if name in names}
        cells |= {name: cell for name, cell in self.cells.items() if name in names}
        return values, {name: cell for name, cell in cells.items() if name not in values}

    def snippet(self, syntax: ast.stmt | ast.expr) -> tuple[Value, Value]:
        """Leave some syntax to Python. Gives how it ended, and its value."""
        assigned = scopes.written([syntax])
        values, cells = self._captures(scopes.mentioned(syntax) | assigned)
        shadowed = sorted(assigned & set(self.shadows))  # it may raise after it has assigned them
        values, cells = (
            [name for name in values if name not in shadowed],
            cells | {n: self.shadows[n] for n in shadowed},
        )
        results = [name for name in values if name in assigned]
        code = Snippet(self.unit, syntax, values, list(cells), results, sorted(assigned - {*values, *cells}))
        inputs = [*map(self.current, values), *cells.values()]
        way, value, *outputs = self.insert("py::snippet", inputs, [ANY] * (2 + len(results)), code=code).outputs
        for name, output in zip(results, outputs):
            self.store(name, output, unsure=True)
        self.reload(assigned if self.unit.is_top_level else shadowed)
        return way, value

    def closure(self, syntax: ast.Lambda | ast.FunctionDef) -> Value:
        """An inner function. Making it has no effect, so it goes if every call to it is inlined."""
        own = [syntax.name] if isinstance(syntax, ast.FunctionDef) else []
        values, cells = self._captures((mentioned := scopes.mentioned(syntax)) - set(own))
        code = Snippet(self.unit, syntax, values, list(cells), own, [])
        code.inner = self.unit.inner(syntax, values, list(cells))
        code.inner.names_itself = not mentioned.isdisjoint(own)
        return self.value("py::closure", [*map(self.current, values), *cells.values()], code=code)

    def generator(self, syntax: ast.GeneratorExp, first: Value) -> Value:
        """A generator expression, whose first iterable has been evaluated. A loop that consumes it can inline it."""
        own = copy.deepcopy(syntax)
        name = next(f"first{n}" for n in count() if f"first{n}" not in ast.dump(syntax))
        own.generators[0].iter = ast.copy_location(ast.Name(name, ast.Load()), syntax)
        with self.hiding([name]):
            values, cells = self._captures(scopes.mentioned(own))
            inputs = [first if each == name else self.current(each) for each in values]
        code = Snippet(self.unit, own, values, list(cells), [], [])
        code.inner = self.unit.inner(as_definition(own), values, list(cells))
        return self.insert("py::snippet", [*inputs, *cells.values()], [ANY] * 2, code=code).outputs[1]


def rebound_by_functions(namespace: dict[str, Any]) -> set[str]:
    """The globals that some function or method of a namespace assigns, and that any call may therefore change."""
    members = list(namespace.values())
    members += [member for value in members if type(value) is type for member in vars(value).values()]
    functions = map(original, members)
    own = [f for f in functions if type(f) is FunctionType and f.__globals__ is namespace]
    return {name for function in own for name in _stored_globals(function.__code__)}


@lru_cache(maxsize=4096)
def _stored_globals(code: CodeType) -> frozenset[str]:
    steps = (step for inner in code_objects(code) for step in dis.get_instructions(inner))
    return frozenset(step.argval for step in steps if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"))
