"""NumPy functions that are written in NumPy. A formula is traced on proxies, as a composite op is."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

from nbcompiler.library.numpy.broadcast import one_axis
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.proxies import Recorder
from nbcompiler.library.tracing.registry import implements, taking
from nbcompiler.library.tracing.routine_rules import Routine, native
from nbcompiler.library.tracing.tracer import Number, Traced, Tracer, Unsupported, class_of, constant, machine_value

F = TypeVar("F", bound=Callable[..., Any])


def traced(function: Routine) -> Callable[..., Traced]:
    """A formula as a decomposition."""

    def decompose(b: Tracer, /, *args: Traced, **kwargs: Traced) -> Traced:
        return Recorder(b).run(cast(FunctionType, function), *args, **kwargs)

    return taking(inspect.signature(function), decompose)


def formula(*subjects: Routine | str, **options: Any) -> Callable[[F], F]:
    """Declare a formula, with the options of `native`. Where it raises anything, the call is left to NumPy."""

    def register(function: F) -> F:
        native(*subjects, **options)(traced(function))
        return function

    return register


def helper(rule: Callable[..., Traced]) -> Callable[..., Any]:
    """Make a decomposition callable from formulas."""

    def stub(*args: Any) -> Any:
        raise NotImplementedError(f"{rule.__name__} has a meaning only inside a formula")

    stub.__module__, stub.__name__ = "formula", rule.__name__
    implements(stub)(rule)
    return stub


@helper
def require(b: Tracer, *tests: Traced) -> None:
    """Leave the call to NumPy, at run time, unless all tests hold."""
    b.guard(*(machine_value(b, test) for test in tests))


@helper
def fixed(b: Tracer, x: Traced) -> Any:
    """An argument that must be a constant."""
    return constant(x, "an argument that decides the shape")


@helper
def axis_number(b: Tracer, axis: Traced, ndim: int) -> int:
    return one_axis(axis, ndim)


@helper
def whole_number(b: Tracer, x: Traced) -> Number:
    """An integer argument of any width, as a Python int. A bool is left to NumPy."""
    if class_of(x) is bool:
        raise Unsupported("a bool is not taken for an integer here")
    return Number(as_index(b, x))


def require_same_shape(a: Any, b: Any) -> None:
    require(*(m == n for m, n in zip(a.shape, b.shape, strict=True)))


def along(axis: int, part: Any) -> tuple[Any, ...]:
    """The index that applies `part` to one axis."""
    return (*[slice(None)] * axis, part)
