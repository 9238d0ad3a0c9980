"""What all the code of one function or cell shares."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from nbcompiler.compiling import CompilerFault
from nbcompiler.ir.graph import Graph

T = TypeVar("T")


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


class cached_property(functools.cached_property[T]):
    """Without the lock that Python 3.11's shares among all instances, which a forked child could inherit held."""

    if not TYPE_CHECKING:

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


def decline(*arguments: Any) -> None:
    """The entry that leaves every call to Python."""
