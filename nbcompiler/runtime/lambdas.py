"""Small functions that are written out for particular types, since looking at a type on each call is slow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any


class Lambda:
    """Gives names to the objects that an expression needs, and then makes a function of it."""

    def __init__(self) -> None:
        self._objects: dict[str, Any] = {}

    def name(self, value: Any) -> str:
        self._objects[name := f"known{len(self._objects)}"] = value
        return name

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.name(function)}({', '.join(arguments)})"

    def of(self, parameters: Sequence[str], expression: str) -> Callable[..., Any]:
        function: Callable[..., Any] = eval(f"lambda {', '.join(parameters)}: {expression}", self._objects)
        return function


def numbered(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]
