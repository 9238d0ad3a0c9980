"""Some of the user's statements as a unit of their own, compiled for the values that reach them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from nbcompiler import pipeline
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.context import Context, decline
from nbcompiler.dispatch.dispatcher import Dispatcher
from nbcompiler.dispatch.screens import Screen
from nbcompiler.dispatch.variant import Mode
from nbcompiler.frontend.unit import Uncompilable, Unit
from nbcompiler.ir.graph import Graph, Value
from nbcompiler.passes.regions.cost_model import is_eager, is_exact
from nbcompiler.passes.regions.report import needs_python
from nbcompiler.runtime.host import Entry

MOST_SCREENS = 6
"""Each that does not hold costs a call some nanoseconds. The variants' own entries have them all."""


class SyntaxDispatcher(Dispatcher):
    """Its caller has the user's own statements, and runs those whenever it declines."""

    has_syntax = True

    def __init__(
        self, graph: Graph, context: Context, on_change: Callable[[], None], function: FunctionType | None = None
    ) -> None:
        super().__init__(graph, context, function)
        self.on_change = on_change

    def note_change(self) -> None:
        super().note_change()
        self.on_change()


def screens_of(dispatcher: Dispatcher | None, names: Sequence[str]) -> list[tuple[Screen, dict[Value, str]]]:
    """The tests for calls that need not be made, each with the variable that each of its inputs is."""
    variants = [v for v in dispatcher.variants if not v.is_outdated()] if dispatcher else []
    return [(screen, dict(zip(v.placed.inputs, names))) for v in variants for screen in v.screens][:MOST_SCREENS]


class Stretch:
    def __init__(self, unit: Unit, context: Context, on_change: Callable[[], None]) -> None:
        self.unit, self.context, self.on_change = unit, context, on_change
        self.dispatcher: Dispatcher | None = None
        self.enter: Entry = self._enter_first

    def _enter_first(self, *arguments: Any) -> Sequence[Any] | None:
        with compiling(Graph()):
            try:
                self.dispatcher = self.dispatcher or SyntaxDispatcher(
                    pipeline.front_end(self.unit), self.context, self._follow
                )
            except Uncompilable:
                self.enter = decline
                return None
        return self.dispatcher.enter(*arguments)

    @property
    def is_in_vain(self) -> bool:
        """Whether it has only ever needed Python, and gives the same bits either way, so that it need not be tried."""
        variants = self.dispatcher.variants if self.dispatcher and not is_eager() else []
        return bool(variants) and all(
            v.mode is Mode.PYTHON and any(map(needs_python, v.placed.walk())) and is_exact(v.placed.block)
            for v in variants
        )

    def _follow(self) -> None:
        assert self.dispatcher is not None
        self.enter = self.dispatcher.enter
        self.on_change()
