"""How an operation gets into the table of rules: by a `decomposition`, as a `library_call`, or by a `formula`.

A *subject* is a function, the kind of an op such as "py::getitem", or the name of a method or an attribute. Names
belong to arrays, unless `on` gives another class. A function becomes an op of its own, such as `np::sum`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from nbcompiler.ir.schema import SCHEMAS, Effect, Level, declare, split_arguments
from nbcompiler.library.tracing.rules import FORMULAS, KINDS, RULES, Rule

F = TypeVar("F", bound=Callable[..., Any])
Subject = Callable[..., Any] | str
Receivers = type | tuple[type, ...] | None

NUMPY_RECEIVERS = (np.ndarray, np.ufunc, np.random.Generator)
_KEYWORDS = {"keywords": tuple}


def decomposition(*subjects: Subject, on: Receivers = None, **facts: Any) -> Callable[[F], F]:
    """Declare a function of a `Tracer`, and of the user's arguments, that writes primitives. `facts` go to its `Rule`.

    A call of NumPy's that it does not cover becomes a library call, unless `example` is None.
    """

    def register(decompose: F) -> F:
        for subject in subjects:
            add_rule(subject, on, decompose=decompose, **facts)
        return decompose

    return register


def library_call(*subjects: Subject, on: type | None = None, **facts: Any) -> None:
    """Declare routines that change nothing but their arguments, so that running them on stand-ins gives their types."""
    for subject in subjects:
        add_rule(subject, on, decompose=None, **facts)


def add_rule(subject: Subject, on: Receivers, kind: str | None = None, **facts: Any) -> None:
    """A function's op is named after its module, unless `kind` names it."""
    if isinstance(on, tuple):
        for cls in on:
            add_rule(subject, cls, kind, **facts)
        return
    if facts.get("inlined") and on:
        FORMULAS[on, subject if isinstance(subject, str) else id(subject)].append(
            Rule(subject=subject, receiver=on, **facts)
        )
        return
    if isinstance(subject, str):
        name, on = subject, on or (None if "::" in subject else np.ndarray)
    else:
        name = KINDS[id(subject)] = kind or _op_name(subject)
        meaning = {"effects": Effect.UNKNOWN, "attributes": _KEYWORDS, "evaluate": _Caller(subject)}
        if name not in SCHEMAS or SCHEMAS[name].evaluate != _Caller(subject):  # an interrupted import is repeated
            declare(name, "*arguments, **named", Level.PYTHON, **meaning)
    rule = Rule(subject=subject, receiver=on, **facts)
    if "example" not in facts and name.startswith(("np::", "scipy::")):
        rule = replace(rule, example=subject)  # type: ignore[arg-type]
    elif "example" not in facts and on in NUMPY_RECEIVERS and not rule.is_attribute:
        rule = replace(rule, example=lambda receiver, /, *args, **kwargs: getattr(receiver, name)(*args, **kwargs))
    RULES[on, name] = rule


def _op_name(function: Callable[..., Any]) -> str:
    module = getattr(function, "__module__", "numpy")
    family, _, submodule = ("prelude" if module.startswith("nbcompiler.") else module).partition(".")
    return f"{'np' if family == 'numpy' else family}::{submodule and submodule + '.'}{function.__name__}"


@dataclass(frozen=True, slots=True)
class _Caller:
    """The meaning of a function's op. With no keywords, the host calls `function` directly."""

    function: Callable[..., Any]

    def __call__(self, *operands: Any, keywords: tuple[str, ...] = ()) -> Any:
        positional, named = split_arguments(operands, keywords)
        return self.function(*positional, **named)
