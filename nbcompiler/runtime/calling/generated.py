"""Small functions that are written out for particular types, since looking at a type on each call is slow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from nbcompiler.runtime.tracebacks import ENTERS_STATEMENTS


class Code:
    """Gives names to the objects that some text needs, and then makes a function of it."""

    def __init__(self) -> None:
        self.objects: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._locals = 0

    def name(self, value: Any) -> str:
        name = self._names.setdefault(id(value), f"known{len(self._names)}")
        self.objects[name] = value
        return name

    def local(self) -> str:
        self._locals += 1
        return f"local{self._locals}"

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.name(function)}({', '.join(arguments)})"

    def function(self, parameters: Sequence[str], lines: Sequence[str], enters_statements: bool = False) -> Any:
        text = "\n    ".join([f"def generated({', '.join(parameters)}):", *lines])
        namespace = self.objects | {ENTERS_STATEMENTS: enters_statements}
        exec(compile(text, __file__, "exec"), namespace)
        return namespace.pop("generated")


def numbered(count: int, prefix: str = "x") -> list[str]:
    return [f"{prefix}{position}" for position in range(count)]
