"""What the passes that specialise a graph know about the call, and what they take for granted about the world."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from nbcompiler.frontend.unit import Unit
from nbcompiler.ir.graph import Graph
from nbcompiler.ir.types import Type

Assumption = tuple[Callable[[], Any], Any]
"""A way to look something up, and the very object that it must still give."""
ArgumentTest = tuple[int, Callable[[Any], bool]]
"""The position of an argument, and what must hold of it beyond its type."""


@dataclass
class Call:
    types: list[Type]
    arguments: Sequence[Any]
    front_end: Callable[[Unit], Graph]
    function: Any = None
    """The user's function. None for a cell's statements, and for a region that is compiled again."""
    device: str = "cpu"
    must_compile: bool = False
    """Whether the graph differs on purpose from the user's function, as it does once `is_scripting()` is folded."""
    assumptions: dict[Hashable, Assumption] = field(default_factory=dict)
    tests: list[ArgumentTest] = field(default_factory=list)
