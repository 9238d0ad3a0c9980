"""What every step of a compilation runs inside: one lock, and one way to fail."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from nbcompiler.frontend.quiet import without_syntax_warnings
from nbcompiler.frontend.unit import Uncompilable
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph
from nbcompiler.locks import lock_that_forks_wait_for

WATCHERS: dict[object, Callable[[str], AbstractContextManager[None]]] = {}
"""Each is entered for a step of a compilation, with a description of it. They are listed by who added them."""
TIMERS: list[Callable[[], AbstractContextManager[None]]] = []
"""Each is entered for every step, however quick."""

FRAMES = 4000


class CompilerFault(CompileError):
    """The compiler itself has failed, on a program that may well be right."""

    @property
    def notice(self) -> str:
        """One line, for where Python runs the code instead."""
        place = self.source and self.source.stack()[0]
        where = "" if place is None else f"line {place.line}" if place.function == "<module>" else place.function
        return f"nbcompiler: {where or 'this'} runs as Python, since {self.problem}"


_lock = lock_that_forks_wait_for()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A compilation makes many objects that live until it ends, and each collection would visit them all in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _with_room_to_recurse() -> Iterator[None]:
    """Passes recurse along chains of values, and a compilation may start deep in the user's own recursion."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


@contextmanager
def _timed() -> Iterator[None]:
    with ExitStack() as timing:
        for timer in TIMERS:
            timing.enter_context(timer())
        yield


@contextmanager
def compiling(graph: Graph, work: str | None = None) -> Iterator[None]:
    """One thread compiles at a time, and a fault of ours is a refusal, never a wrong answer.

    `work` describes a step that may be slow.
    """
    with (
        _timed(),
        _lock,
        _collector_paused(),
        _with_room_to_recurse(),
        without_syntax_warnings(),
        ExitStack() as watching,
    ):
        for watcher in WATCHERS.values() if work else ():
            home = next((node.source.stack()[0].function for node in graph.walk() if node.source), "<module>")
            watching.enter_context(watcher(f"{work} for {'this cell' if home == '<module>' else home}"))
        try:
            yield
        except (CompileError, Uncompilable):
            raise
        except Exception as error:
            source = next((node.source for node in graph.walk() if node.source), None)
            summary = str(error).strip().partition("\n")[0]
            problem = f"the compiler failed on this code ({type(error).__name__}: {summary})"
            advice = (
                "That is a fault in nbcompiler. Call the function's .py_func, or remove %%script, to run it as Python."
            )
            raise CompilerFault(problem, source, advice) from error
