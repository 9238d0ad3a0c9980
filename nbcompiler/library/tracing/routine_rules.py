"""How NumPy's functions are declared: by a native decomposition, or as a typed library call.

The rule of a library call marks its trace with `array::library`, which sends the op to the host, and gives only the
type of the result. That type is a prediction, and is checked when the result enters a region.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.schema import Level, declare
from nbcompiler.library.numpy.broadcast import into
from nbcompiler.library.python.complexes import is_numpys
from nbcompiler.library.tracing.probe_shapes import by_example
from nbcompiler.library.tracing.registry import implements, method, own_signature
from nbcompiler.library.tracing.tracer import NeedsConstant, Traced, Tracer, Unsupported, is_array, known

F = TypeVar("F", bound=Callable[..., Any])
Routine = Callable[..., Any]

declare("array::library", "", Level.ARRAYS, evaluate=lambda: None)


class Entry(NamedTuple):
    """A row of the op table, for the manual and the tests."""

    subject: Routine | str
    """A function, or a method such as "ndarray.sum"."""
    native: inspect.Signature | None
    """The arguments with which it is native, if it ever is."""
    takes_out: bool = False
    needs_loop: bool = False
    """Whether its native form calls NumPy's own routine, and so is used only for the sake of a loop."""


TABLE: list[Entry] = []


def leave_to_library(b: Tracer) -> None:
    """Whatever is traced after this only describes the result. Should it ever be inside a region, it is not reached."""
    b.insert("array::library", [])
    b.guard(b.flag(False))


def library_rule(routine: Routine, is_sized_by_data: bool = False) -> Callable[..., Traced]:
    """The rule for a routine that changes nothing but, at most, the arrays that it is given."""

    def call(b: Tracer, /, *args: Traced, **kwargs: Traced) -> Traced:
        leave_to_library(b)
        return by_example(b, routine, args, kwargs, is_sized_by_data)

    return call


def array_method(name: str, rule: Callable[..., Traced]) -> None:
    @method(name)
    def call(b: Tracer, receiver: Traced, /, *args: Traced, **kwargs: Traced) -> Traced:
        is_scalar = (isinstance(known(receiver), Value | np.generic) or is_numpys(receiver)) and hasattr(
            np.generic, name
        )
        if not is_array(receiver) and not is_scalar:
            raise Unsupported(f".{name} has a native form only on arrays")
        return rule(b, receiver, *args, **kwargs)


def _method_caller(name: str) -> Routine:
    return lambda receiver, /, *args, **kwargs: getattr(receiver, name)(*args, **kwargs)


def _register(
    subject: Routine | str, rule_for: Callable[[Routine], Callable[..., Traced]], choices: str = "narrow"
) -> Routine | str:
    if isinstance(subject, str):
        array_method(subject, rule_for(_method_caller(subject)))
        return f"ndarray.{subject}"
    implements(subject, choices=choices)(rule_for(subject))
    return subject


def routines(*subjects: Routine | str, is_sized_by_data: bool = False) -> None:
    """Declare functions, and methods of arrays by their names, as typed library calls."""
    for subject in subjects:
        TABLE.append(Entry(_register(subject, lambda routine: library_rule(routine, is_sized_by_data)), None))


@dataclass(frozen=True, slots=True)
class NativeOrLibrary:
    """The rule for a routine whose decomposition covers only some calls."""

    decompose: Routine
    routine: Routine
    takes_out: bool = False
    is_sized_by_data: bool = False

    def __call__(self, b: Tracer, /, *args: Traced, **kwargs: Traced) -> Traced:
        try:
            return self.natively(b, args, kwargs)
        except Unsupported as refusal:
            if isinstance(refusal, NeedsConstant) and any(x is refusal.operand for x in (*args, *kwargs.values())):
                raise  # inference may yet make it one
            try:
                return library_rule(self.routine, self.is_sized_by_data)(b, *args, **kwargs)
            except Unsupported as error:
                raise error if isinstance(error, NeedsConstant) else refusal from None

    def natively(self, b: Tracer, args: tuple[Traced, ...], kwargs: dict[str, Traced]) -> Traced:
        own = dict(kwargs)
        out = own.pop("out", None) if self.takes_out else None
        try:
            own_signature(self.decompose).bind(*args, **own)
        except TypeError as error:
            raise Unsupported(f"these arguments have no native form ({error})") from None
        result = self.decompose(b, *args, **own)
        return result if out is None else into(b, out, result)


def native(
    *subjects: Routine | str,
    takes_out: bool = False,
    is_sized_by_data: bool = False,
    choices: str = "narrow",
    needs_loop: bool = False,
) -> Callable[[F], F]:
    """Declare the decomposition of functions, and of methods of arrays by their names.

    A call that it does not cover becomes a typed library call. With `takes_out`, the result is copied to `out=`.
    """

    def register(decompose: F) -> F:
        for subject in subjects:
            name = _register(subject, lambda f: NativeOrLibrary(decompose, f, takes_out, is_sized_by_data), choices)
            TABLE.append(Entry(name, own_signature(decompose), takes_out, needs_loop))
        return decompose

    return register


def native_only(function: Routine, choices: str = "narrow") -> Callable[[F], F]:
    """As `native`, for a function that even small stand-ins could make allocate much."""

    def register(decompose: F) -> F:
        TABLE.append(Entry(function, own_signature(decompose)))
        return implements(function, choices=choices)(decompose)

    return register
