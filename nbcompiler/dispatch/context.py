"""What all the code of one function or cell shares."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from nbcompiler.compiling import CompilerFault
from nbcompiler.ir.graph import Graph


@dataclass(frozen=True)
class Context:
    namespace: dict[str, Any]
    strict: bool = False
    on_compile: Callable[[Graph], None] = lambda graph: None
    device: str = "cpu"
    on_fault: Callable[[CompilerFault], None] | None = None
    """If it is given, a fault in the compiler is reported to it, and Python runs the code."""

    @contextmanager
    def surviving_faults(self) -> Iterator[None]:
        """For compiling that can be given up, because none of the code has run yet."""
        try:
            yield
        except CompilerFault as fault:
            if self.on_fault is None:
                raise
            self.on_fault(fault)


def decline(*arguments: Any) -> None:
    """The entry that leaves every call to Python."""
