"""The one table that says how each op, function, method and attribute is compiled. `declare.py` fills it."""

from __future__ import annotations

import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, EnumType
from functools import cache, partial
from importlib import import_module
from random import Random
from types import CellType, NoneType
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Node
from nbcompiler.ir.schema import DECLARED_LATE
from nbcompiler.ir.types import CONTAINERS
from nbcompiler.library.tracing.tracer import Traced
from nbcompiler.ops.values.typeof import SHARED_RANDOM

RECEIVERS = (*CONTAINERS, str, CellType, Enum, int, complex, np.ufunc, np.random.Generator)
"""The classes, besides arrays, whose instances have rules of their own."""


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    """How one operation is compiled. As a decorator, it makes a decomposition that formulas can call.

    `choices` says what happens to an operand whose type depends on the path:
    - "narrow": None is guarded against, and the rule gets what is left;
    - "scalars": as "narrow" if there are arrays; otherwise the rule is traced once for each option;
    - "split": the rule is always traced once for each option, so it must not touch memory;
    - "keep": the rule gets the `Choice` itself.

    Under the first two, unlike arrays are told apart by a branch before the rule is traced.
    """

    decompose: Callable[..., Traced] | None
    """Takes a `Tracer`, and then the arguments that the user wrote."""
    subject: Any = None
    """The function; or the name of the op, method or attribute."""
    receiver: type | None = None
    choices: str = "narrow"
    example: Callable[..., Any] | None = None
    """If a call that `decompose` does not cover is a library call, the routine that is probed for its type."""
    takes_out: bool = False
    """Whether the result is copied to `out=`."""
    is_sized_by_data: bool = False
    needs_loop: bool = False
    """Whether its native form calls NumPy's own routine, and so is used only for the sake of a loop."""
    inlined: Callable[..., Any] | None = None
    """A formula on containers. It loops over data, so it is inlined as a user's helper is, and is not traced."""
    when: Callable[..., bool] | None = None
    """Given the operands' types, whether `inlined` covers them."""

    @property
    def signature(self) -> inspect.Signature:
        """The arguments that have a native form."""
        return _own_signature(self.decompose)

    @property
    def is_attribute(self) -> bool:
        return self.receiver is Enum or inspect.isdatadescriptor(getattr(self.receiver, str(self.subject), None))

    def __call__(self, *args: Any) -> Any:
        raise NotImplementedError("a decomposition has a meaning only inside a formula")


@cache
def _own_signature(decompose: Callable[..., Any]) -> inspect.Signature:
    """A decomposition that wraps a formula has the formula's parameters. Any other starts with its tracer."""
    return inspect.signature(decompose if hasattr(decompose, "__wrapped__") else partial(decompose, None))


RULES: dict[tuple[type | None, str], Rule] = {}
"""By the class of the first operand, or None for any; and the kind of an op, or the name of a method or attribute."""
FORMULAS: dict[tuple[type, object], list[Rule]] = defaultdict(list)
"""The inlined ones, by their receiver and their subject. The first that covers a call is taken.

A function's receiver is `Iterable` if its first argument is one, `Iterator` if it gives one, and otherwise `object`.
"""
KINDS: dict[int, str] = {}
"""An index of `RULES`: the op that a call to a function becomes, by the function's id."""


def kind_of(function: object) -> str | None:
    """No program can hold one of SciPy's functions before it has imported its module."""
    for module, family in DECLARED_LATE.items():
        if module.startswith("scipy.") and module in sys.modules and family not in sys.modules:
            import_module(family)
    return KINDS.get(id(function))


def rule_of(function: object) -> Rule | None:
    return RULES.get((None, kind_of(function) or ""))


def rule_for(node: Node, receiver: type | None = None) -> Rule | None:
    """The rule by which a node is traced, given the class of its first operand if that is among `RECEIVERS`."""
    is_named = node.kind in ("py::method", "py::getattr")
    name = node.attrs["name"] if is_named else node.kind
    for cls in (receiver, np.ndarray if is_named else None):
        rule = RULES.get((cls, name))
        if rule and (not is_named or rule.is_attribute == (node.kind == "py::getattr")):
            return rule
    return None


def may_be_native(node: Node) -> bool:
    return any(rule_for(node, receiver) for receiver in RECEIVERS)


def formulas_for(receiver: type | None, subject: object) -> list[Rule]:
    key = subject if isinstance(subject, str) else id(subject)
    return FORMULAS.get((receiver or NoneType, key), [])


def formulas_of_function(function: Any) -> list[Rule]:
    if callable(function) and getattr(function, "__self__", None) is SHARED_RANDOM:
        return formulas_for(Random, function.__name__)
    return [*formulas_for(Iterable, function), *formulas_for(object, function)]


def has_formula(node: Node) -> bool:
    """Whether some operands could give a call an inlined formula."""
    if node.kind in ("py::call", "py::apply"):
        callee = node.inputs[0].constant
        return type(callee) is EnumType or bool(formulas_of_function(callee) or formulas_for(Iterator, callee))
    subject = node.attrs.get("name")
    return any(formulas_for(receiver, subject) for receiver in (*CONTAINERS, str, Random, np.ndarray))
