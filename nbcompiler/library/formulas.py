"""Functions that are written in Python and NumPy. A formula is traced on proxies, as a composite op is."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import EnumType
from functools import wraps
from types import FunctionType
from typing import Any, cast

from nbcompiler.abi.slots import is_native
from nbcompiler.ir.lattice import join_all, widen, without_symbols
from nbcompiler.ir.schema import split_arguments
from nbcompiler.ir.types import CONTAINERS, NEVER, Array, Literal, Record, Type, alternatives, class_in
from nbcompiler.library.declare import NUMPY_RECEIVERS, F, Receivers, Subject, add_rule, decomposition
from nbcompiler.library.numpy.arguments import one_axis
from nbcompiler.library.tracing.apply import narrow
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.proxies import Recorder
from nbcompiler.library.tracing.queries import class_of, constant, machine_value, type_of_traced
from nbcompiler.library.tracing.rules import FORMULAS, Rule
from nbcompiler.library.tracing.tracer import Number, Traced, Tracer, Unsupported
from nbcompiler.ops.values.typeof import APPENDED

TRANSIENT = Literal(...)
"""Stands for the type of an iterator or a function that is made just for one call, and is inlined with it."""


def traced(function: Callable[..., Any]) -> Callable[..., Traced]:
    """A formula as a decomposition."""

    @wraps(function)
    def decompose(b: Tracer, /, *args: Traced, **kwargs: Traced) -> Traced:
        return Recorder(b).run(cast(FunctionType, function), *args, **kwargs)

    return decompose


def formula(*subjects: Subject, on: Receivers = None, **facts: Any) -> Callable[[F], F]:
    """Declare a formula, with the options of `decomposition`. Where it raises anything, the call is left to NumPy.

    One `on` a container, a string or any `Iterable` is inlined and not traced, so it may loop and branch on data. So is
    one that says `when` it applies.
    """

    def register(function: F) -> F:
        is_inlined = on is not None and (on not in NUMPY_RECEIVERS or "when" in facts)
        body = {"decompose": None, "inlined": function} if is_inlined else {"decompose": traced(function)}
        for subject in subjects:
            add_rule(subject, on, **body, **facts)
        return function

    return register


def covers(rule: Rule, types: Sequence[Type], names: Sequence[str]) -> bool:
    """Whether an inlined formula is right for some operands, of which the last have `names`."""
    positional, named = split_arguments(types, names)
    first = (
        join_all([member for member in alternatives(positional[0]) if member != Literal(None)]) if positional else NEVER
    )
    classes = set(map(class_in, alternatives(first)))
    if rule.receiver is Iterable:
        is_container = classes == {list, tuple} or (len(classes) == 1 and classes <= {*CONTAINERS, str, EnumType})
        is_receiver = isinstance(first, Record | Array) or first == TRANSIENT or is_container
    else:
        is_receiver = rule.receiver in (object, Iterator) or (
            classes == {rule.receiver} and not isinstance(first, Record)
        )
    has_no_key = Literal(None) in alternatives(named.get("key", NEVER))
    if (
        not is_receiver
        or has_no_key
        or first == APPENDED
        or not (rule.receiver is Iterator or all(map(is_native, types)))
    ):
        return False
    return not rule.when or rule.when(*[first, *positional[1:]][: len(positional)], **named)


@decomposition("py::covered", choices="keep")
def covered(b: Tracer, first: Traced, *others: Traced) -> bool:
    """A region may be compiled again for other types than those for which a formula was chosen."""
    facts = b.node.attrs
    rules = (rule for each in FORMULAS.values() for rule in each if rule.inlined is facts["formula"])
    types = [without_symbols(widen(type_of_traced(x))) for x in (narrow(b, first, None), *others)]
    return any(rule.receiver is facts["of"] and covers(rule, types, facts["names"]) for rule in rules)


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
