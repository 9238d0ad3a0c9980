"""NumPy functions that are written in NumPy. A formula is traced on proxies, as a composite op is."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

from nbcompiler.library.broadcast import one_axis
from nbcompiler.library.calls import Routine, native
from nbcompiler.library.proxies import Recorder
from nbcompiler.library.registry import implements, taking
from nbcompiler.library.traced import Traced, Tracer, constant, machine_value

F = TypeVar("F", bound=Callable[..., Any])


def traced(function: Routine) -> Callable[..., Traced]:
    """A formula as a decomposition."""

    def decompose(b: Tracer, /, *args: Traced, **kwargs: Traced) -> Traced:
        return Recorder(b).run(cast(FunctionType, function), *args, **kwargs)

    return taking(inspect.signature(function), decompose)


def formula(*subjects: Routine | str, takes_out: bool = False, is_sized_by_data: bool = False) -> Callable[[F], F]:
    """Declare a formula. Where it raises, whatever the exception, the call is left to NumPy."""

    def register(function: F) -> F:
        native(*subjects, takes_out=takes_out, is_sized_by_data=is_sized_by_data)(traced(function))
        return function

    return register


def _helper(rule: Callable[..., Traced]) -> Callable[..., Any]:
    """Make a decomposition callable from formulas."""

    def stub(*args: Any) -> Any:
        raise NotImplementedError(f"{rule.__name__} has a meaning only inside a formula")

    stub.__module__, stub.__name__ = "formula", rule.__name__
    implements(stub)(rule)
    return stub


@_helper
def require(b: Tracer, *tests: Traced) -> None:
    """Leave the call to NumPy, at run time, unless all tests hold."""
    b.guard(*(machine_value(b, test) for test in tests))


@_helper
def fixed(b: Tracer, x: Traced) -> Any:
    """An argument that must be a constant."""
    return constant(x, "an argument that decides the shape")


@_helper
def axis_number(b: Tracer, axis: Traced, ndim: int) -> int:
    return one_axis(axis, ndim)


def require_same_shape(a: Any, b: Any) -> None:
    require(*(m == n for m, n in zip(a.shape, b.shape, strict=True)))


def along(axis: int, part: Any) -> tuple[Any, ...]:
    """The index that applies `part` to one axis."""
    return (*[slice(None)] * axis, part)
