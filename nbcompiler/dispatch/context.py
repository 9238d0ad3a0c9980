"""What all the code of one function or cell shares."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from nbcompiler.ir.graph import Graph

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    namespace: dict[str, Any]
    strict: bool = False
    on_compile: Callable[[Graph], None] = lambda graph: None
    device: str = "cpu"


class cached_property(functools.cached_property[T]):
    """Without the lock that Python 3.11's shares among all instances, which a forked child could inherit held."""

    if not TYPE_CHECKING:

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


def decline(*arguments: Any) -> None:
    """The entry that leaves every call to Python."""
