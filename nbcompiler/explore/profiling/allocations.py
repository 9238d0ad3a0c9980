"""The bytes that each line allocates outside native code. Tracing is slow, so this has a run of its own."""

from __future__ import annotations

import sys
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from nbcompiler.explore.nests import is_users, users_stack
from nbcompiler.runtime.profiling.sampler import WORDS
from nbcompiler.runtime.profiling.words import ENTRIES
from nbcompiler.runtime.tracebacks import node_running_in

MOST_SECONDS = 1.0
LEAST_BYTES = 1024
"""Less than this at a time is the interpreter's own coming and going."""


@contextmanager
def tracing_memory() -> Iterator[None]:
    """NumPy reports its buffers to `tracemalloc`."""
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        yield
    finally:
        if not was_tracing:
            tracemalloc.stop()


class _Tracer:
    def __init__(self, stop: Callable[[], object]) -> None:
        self.totals, self.deadline = Counter[tuple[str, int]](), time.perf_counter() + MOST_SECONDS
        self.stop = stop
        self.line: tuple[str, int] | None = None
        self.held, self.entries = 0, WORDS[ENTRIES]

    def __bool__(self) -> bool:
        """A compiled function leaves all its lines to Python if `sys.gettrace()` is true, for the sake of debuggers."""
        return False

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not is_users(frame.f_code.co_filename):
            return None
        grown = tracemalloc.get_traced_memory()[1] - self.held
        if self.line and grown >= LEAST_BYTES and self.entries == WORDS[ENTRIES]:  # a region counts its own
            self.totals[self.line] += grown
        self.line, self.entries = _line_of(frame.f_back if event == "return" else frame), WORDS[ENTRIES]
        if time.perf_counter() > self.deadline:
            self.stop()
            return None
        tracemalloc.reset_peak()
        self.held = tracemalloc.get_traced_memory()[0]
        return self


def bytes_by_line(function: Callable[..., Any], *arguments: Any) -> Counter[tuple[str, int]]:
    """For each line, the most that it held at once above what it began with, summed over its runs.

    Regions must be marked, so that their entries are counted. Only the first `MOST_SECONDS` are traced.
    """
    with ExitStack() as undo:
        undo.enter_context(tracing_memory())
        undo.callback(sys.settrace, sys.gettrace())
        sys.settrace(tracer := _Tracer(undo.close))
        function(*arguments)
    return tracer.totals


def _line_of(frame: FrameType | None) -> tuple[str, int] | None:
    if frame is None or not is_users(frame.f_code.co_filename):
        return None
    node = node_running_in(frame)
    return users_stack(node.source)[-1][:2] if node and node.source else (frame.f_code.co_filename, frame.f_lineno)
