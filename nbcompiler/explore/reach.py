"""What a cell can reach, by its bytecode: its variables, and anything that copies cannot protect."""

from __future__ import annotations

import dis
import re
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from nbcompiler.explore.effects import WRITES_FILES
from nbcompiler.frontend.unit import code_objects
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ops.values.scripted import original
from nbcompiler.ops.values.variables import Variable
from nbcompiler.tasks.sources import is_users_definition

HARMLESS_PACKAGES = {
    *("__future__", "abc", "builtins", "copy", "dataclasses", "enum", "functools", "itertools", "operator", "typing"),
    *("bisect", "collections", "heapq", "re", "string"),
    *("cmath", "decimal", "fractions", "math", "numbers", "numpy", "random", "scipy", "statistics"),
}
HARMFUL_NAMES = frozenset(
    {*WRITES_FILES, "savemat", "mmwrite", "save_npz", "write", "open", "input", "exec", "eval", "globals", "__import__"}
)
IMMUTABLE = (int, float, complex, str, bytes, tuple, frozenset, range, type(None))


class Reach:
    def __init__(self, code: CodeType, namespace: dict[str, Any], given: Iterable[Any] = ()) -> None:
        """`given` has the values that the code is handed, such as its arguments."""
        self.variables: set[Variable] = set()
        self.suspect: str | None = None
        """The first name that leads to something with unknown effects."""
        self._seen: dict[int, Any] = {}
        self._visit_code(code, namespace)
        self._visit(list(given))

    def _visit_code(self, code: CodeType, namespace: dict[str, Any]) -> None:
        for step in (step for inner in code_objects(code) for step in dis.get_instructions(inner)):
            name, is_known = step.argval, True
            if step.opname == "IMPORT_NAME":
                is_known = _is_harmless_package(name)
            elif step.opname.endswith(("_NAME", "_GLOBAL")):
                self.variables.add(variable := Variable(namespace, name))
                is_known = not step.opname.startswith("LOAD") or self._visit(variable.get())
            if step.opcode in dis.hasname and (name in HARMFUL_NAMES or not is_known):
                self.suspect = self.suspect or name

    def _visit(self, root: Any) -> bool:
        """Whether all that a value leads to is data that can be copied, or code whose effects are known."""
        pending, is_known = [root], True
        while pending:
            value = original(pending.pop())
            if value is UNBOUND or type(value) in (int, float, str) or id(value) in self._seen:
                continue
            self._seen[id(value)] = value
            if type(value) is FunctionType and is_users_definition(value):
                self._visit_code(value.__code__, value.__globals__)
                is_known &= _keeps_no_state([*(value.__defaults__ or ()), *vars(value).values()])
                is_known &= set(value.__code__.co_freevars) <= {"__class__"}
            elif is_users_definition(value):
                members = [
                    member for name, member in vars(value).items() if not name.startswith("_") or callable(member)
                ]
                is_known &= _keeps_no_state(members)
                pending += [*members, *value.__bases__]
            else:
                is_known &= is_users_definition(type(value)) or _is_harmless(value)
                pending += _contents(value)
        return is_known


def _contents(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | set | frozenset | dict):
        yield from value.values() if isinstance(value, dict) else value
    if isinstance(value, MethodType | staticmethod | classmethod | property):
        yield from (getattr(value, part, None) for part in ("__func__", "__self__", "fget", "fset"))
    if is_users_definition(type(value)):
        yield from (type(value), *getattr(value, "__dict__", {}).values())


def _keeps_no_state(values: Iterable[Any]) -> bool:
    """Functions and classes are not copied, so a list that one of them holds would be changed for good."""
    return all(isinstance(value, IMMUTABLE) or callable(value) or hasattr(value, "__get__") for value in values)


def _is_harmless(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return _is_harmless_package(value.__name__)
    home = getattr(value, "__module__", None) if callable(value) else None
    return _is_harmless_package(str(home or type(value).__module__))


def _is_harmless_package(name: str) -> bool:
    """A standard module's part in C has its name, after an underscore."""
    return re.sub(r"^_(?!_)|\..*", "", name) in HARMLESS_PACKAGES
