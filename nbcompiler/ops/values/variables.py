"""Variables that outlive a call: a module's globals and a closure's cells."""

from __future__ import annotations

import builtins
from collections.abc import Hashable
from types import CellType
from typing import Any

from nbcompiler.ir.literals import UNBOUND, Labelled
from nbcompiler.ops.values.classes import class_attribute


class Variable(Labelled):
    """A name in a namespace, looked up as Python looks up a global."""

    def __init__(self, namespace: dict[str, Any], name: str) -> None:
        self.namespace, self.name, self.label = namespace, name, f"global {name}"

    @property
    def key(self) -> Hashable:
        return id(self.namespace), self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Variable) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def cell_contents(self) -> Any:
        """With this, a variable can be read and written as a cell is."""
        return self.get()

    def get(self) -> Any:
        value = self.namespace.get(self.name, UNBOUND)
        return vars(builtins).get(self.name, UNBOUND) if value is UNBOUND else value

    def set(self, value: Any) -> None:
        if value is UNBOUND:
            self.namespace.pop(self.name, None)
        else:
            self.namespace[self.name] = value


class CellVariable(Variable):
    """A variable of an enclosing function."""

    def __init__(self, cell: CellType, name: str) -> None:
        self.cell, self.name, self.label = cell, name, f"nonlocal {name}"

    @property
    def key(self) -> Hashable:
        return id(self.cell)

    def get(self) -> Any:
        return read_cell(self.cell)

    def set(self, value: Any) -> None:
        write_cell(self.cell, value)


class ClassVariable(Variable):
    """An attribute that a class shares among its instances."""

    def __init__(self, cls: type, name: str) -> None:
        self.cls, self.name, self.label = cls, name, f"{cls.__name__}.{name}"

    @property
    def key(self) -> Hashable:
        return id(self.cls), self.name

    def get(self) -> Any:
        return class_attribute(self.cls, self.name)

    def set(self, value: Any) -> None:
        setattr(self.cls, self.name, value)


class Holder(Variable):
    """A variable whose value is another variable."""

    def __init__(self, held: Variable) -> None:
        super().__init__({held.name: held}, held.name)
        self.held, self.label = held, f"the cell of {held.label}"

    @property
    def key(self) -> Hashable:
        return "cell", self.held.key


def read_cell(cell: CellType | Variable) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def write_cell(cell: CellType | Variable, value: Any) -> None:
    if isinstance(cell, Variable):
        return cell.set(value)
    cell.cell_contents = value
    if value is UNBOUND:
        del cell.cell_contents
