"""Functions that are written in Python and NumPy. A formula is traced on proxies, as a composite op is."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import wraps
from types import FunctionType
from typing import Any, cast

from nbcompiler.library.declare import F, Subject, add_rule
from nbcompiler.library.numpy.arguments import one_axis
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.proxies import Recorder
from nbcompiler.library.tracing.queries import class_of, constant, machine_value
from nbcompiler.library.tracing.rules import Rule
from nbcompiler.library.tracing.tracer import Number, Traced, Tracer, Unsupported


def traced(function: Callable[..., Any]) -> Callable[..., Traced]:
    """A formula as a decomposition."""

    @wraps(function)
    def decompose(b: Tracer, /, *args: Traced, **kwargs: Traced) -> Traced:
        return Recorder(b).run(cast(FunctionType, function), *args, **kwargs)

    return decompose


def formula(*subjects: Subject, on: type | None = None, **facts: Any) -> Callable[[F], F]:
    """Declare a formula, with the options of `decomposition`. Where it raises anything, the call is left to NumPy.

    One on a list, a dict or any `Iterable` is inlined and not traced, so it may loop and branch on data.
    """

    def register(function: F) -> F:
        is_inlined = on in (list, dict, Iterable)
        body = {"decompose": None, "inlined": function} if is_inlined else {"decompose": traced(function)}
        for subject in subjects:
            add_rule(subject, on, **body, **facts)
        return function

    return register


@Rule
def require(b: Tracer, *tests: Traced) -> None:
    """Leave the call to NumPy, at run time, unless all tests hold."""
    b.guard(*(machine_value(b, test) for test in tests))


@Rule
def fixed(b: Tracer, x: Traced) -> Any:
    """An argument that must be a constant."""
    return constant(x, "an argument that decides the shape")


@Rule
def axis_number(b: Tracer, axis: Traced, ndim: int) -> int:
    return one_axis(axis, ndim)


@Rule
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
