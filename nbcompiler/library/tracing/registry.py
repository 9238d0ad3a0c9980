"""The tables that say which decomposition belongs to which op, function, method and attribute."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import CellType
from typing import Any, TypeVar

from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.schema import Effect, Level, bind, declare, split_arguments
from nbcompiler.ir.types import Array
from nbcompiler.library.tracing.conversions import merge
from nbcompiler.library.tracing.tracer import Box, Choice, Traced, Tracer, Unsupported, describe, is_array, is_complex

F = TypeVar("F", bound=Callable[..., Any])

_SIGNATURES: dict[str, inspect.Signature] = {}


def own_signature(decompose: Callable[..., Any]) -> inspect.Signature:
    """The arguments of a decomposition that the user writes.

    Equal ones are shared, since each object that we keep lengthens the full collections of the user's program.
    """
    parameters = list(inspect.signature(decompose).parameters.values())[1:]
    return _SIGNATURES.setdefault(str(signature := inspect.Signature(parameters)), signature)


def taking(signature: inspect.Signature, decompose: F) -> F:
    """Say which arguments a decomposition takes after its tracer, where its own text says `*args`."""
    tracer = inspect.Parameter("tracer__", inspect.Parameter.POSITIONAL_ONLY)
    vars(decompose)["__signature__"] = signature.replace(parameters=[tracer, *signature.parameters.values()])
    return decompose


@dataclass(frozen=True)
class Rule:
    """A decomposition: a function of a `Tracer` and then the arguments that the user wrote.

    `choices` says what happens to an operand whose type depends on the path:
    - "narrow": None is guarded against, and the rule gets what is left;
    - "scalars": as "narrow" if there are arrays; otherwise the rule is traced once for each option;
    - "split": the rule is always traced once for each option, so it must not touch memory;
    - "keep": the rule gets the `Choice` itself.
    """

    decompose: Callable[..., Traced]
    choices: str = "narrow"

    @cached_property
    def signature(self) -> inspect.Signature:
        return own_signature(self.decompose)


RULES: dict[str, Rule] = {}
METHODS: dict[str, Rule] = {}
ATTRIBUTES: dict[str, Rule] = {}
BY_RECEIVER: dict[type, dict[str, Rule]] = {list: {}, dict: {}, CellType: {}, complex: {}}
"""The ops and methods of objects in the native heap, and of complex scalars, by the class of their first operand."""
FUNCTIONS: dict[int, str] = {}
"""The op that a call to a function becomes, by the function's id."""
NEED_AN_ARRAY = ("py::getitem", "py::setitem", "py::method", "py::getattr", "builtins::len")


def _into(table: dict[str, Rule], names: Sequence[str], choices: str = "narrow") -> Callable[[F], F]:
    def register(decompose: F) -> F:
        table.update(dict.fromkeys(names, Rule(decompose, choices)))
        return decompose

    return register


def lowers(*kinds: str, choices: str = "narrow") -> Callable[[F], F]:
    """The decomposition of generic ops."""
    return _into(RULES, kinds, choices)


def method(*names: str) -> Callable[[F], F]:
    """The decomposition of a method of arrays."""
    return _into(METHODS, names)


def attribute(*names: str) -> Callable[[F], F]:
    """The decomposition of an attribute of arrays."""
    return _into(ATTRIBUTES, names)


def on_class(cls: type, *kinds_or_methods: str, choices: str = "narrow") -> Callable[[F], F]:
    """The decomposition of ops and methods whose first operand is of one class."""
    return _into(BY_RECEIVER[cls], kinds_or_methods, choices)


def implements(*functions: Callable[..., Any], choices: str = "narrow") -> Callable[[F], F]:
    """The decomposition of some functions. Each becomes an op, whose schema is the decomposition's signature."""

    def register(decompose: F) -> F:
        rule = Rule(decompose, choices)
        for function in functions:
            family, _, submodule = (
                getattr(function, "__module__", "numpy").removeprefix("nbcompiler.frontend.").partition(".")
            )
            prefix = {"numpy": "np"}.get(family, family) + "::" + (f"{submodule}." if submodule else "")
            kind = FUNCTIONS[id(function)] = prefix + function.__name__
            RULES[kind] = rule
            facts = {"effects": Effect.UNKNOWN, "attributes": {"keywords": tuple}, "evaluate": _Caller(function)}
            declare(kind, rule.signature, Level.PYTHON, **facts)
        return decompose

    return register


@dataclass(frozen=True, slots=True)
class _Caller:
    """The meaning of a function's op. With no keywords, the host calls `function` directly."""

    function: Callable[..., Any]

    def __call__(self, *operands: Any, keywords: tuple[str, ...] = ()) -> Any:
        positional, named = split_arguments(operands, keywords)
        return self.function(*positional, **named)


def rule_for(node: Node, receiver: type | None = None) -> Rule | None:
    """A node's rule, given the class of its first operand if that has rules of its own."""
    is_named = node.kind == "py::method" or (node.kind == "py::getattr" and receiver is complex)
    name = node.attrs["name"] if is_named else node.kind
    if receiver in BY_RECEIVER and name in BY_RECEIVER[receiver]:
        return BY_RECEIVER[receiver][name]
    table = {"py::method": METHODS, "py::getattr": ATTRIBUTES}.get(node.kind)
    return RULES.get(node.kind) if table is None else table.get(node.attrs["name"])


def may_be_native(node: Node) -> bool:
    return any(rule_for(node, receiver) for receiver in BY_RECEIVER)


MOST_AXES = 64


def trace(b: Tracer, node: Node, operands: Sequence[Traced]) -> list[Traced]:
    """Write the native form of a generic node, and give its outputs. Raises `Unsupported` if it has none."""
    if node.kind in NEED_AN_ARRAY:
        operands = [_as_its_array(b, operands[0]), *operands[1:]]
    receiver = operands[0] if operands else None
    boxes = [x for _, x in receiver.options if x is not None] if isinstance(receiver, Choice) else [receiver]
    cls = boxes[0].type.cls if len(boxes) == 1 and isinstance(boxes[0], Box) else None
    rule = rule_for(node, complex if is_complex(receiver) else cls)
    if rule is None:
        raise Unsupported(f"it has no native form on {describe(receiver)}")
    if rule is not rule_for(node):
        operands = [narrow(b, receiver, None), *operands[1:]]
    b.node = node
    result = apply(b, rule, operands, node.attrs.get("keywords", ()))
    if isinstance(result, Value) and isinstance(result.type, Array) and result.type.rank > MOST_AXES:
        raise Unsupported(f"an array has at most {MOST_AXES} axes")
    if not node.schema.variadic_results:
        return [result][: len(node.outputs)]
    return list(result(len(node.outputs)))


def apply(b: Tracer, rule: Rule, operands: Sequence[Traced], keywords: Sequence[str] = ()) -> Traced:
    undecided = [slot for slot, operand in enumerate(operands) if isinstance(operand, Choice)]
    if undecided and rule.choices != "keep":
        if rule.choices == "split" or (rule.choices == "scalars" and not any(map(_has_array, operands))):
            return _split(b, rule, operands, keywords, undecided[0])
        operands = [narrow(b, operand, None, UNBOUND) for operand in operands]
    try:
        bound = bind(rule.signature, operands, keywords)
    except TypeError as error:
        raise Unsupported(f"these arguments have no native form ({error})") from None
    return rule.decompose(b, *bound.args, **bound.kwargs)


def narrow(b: Tracer, x: Traced, *ruled_out: object) -> Traced:
    """Guard against some constants among the options of a `Choice`, and give what is left."""
    if not isinstance(x, Choice):
        return x
    left = [(test, option) for test, option in x.options if all(option is not value for value in ruled_out)]
    b.guard(*(b.op("not", test) for test, option in x.options if any(option is value for value in ruled_out)))
    return x if not left else left[0][1] if len(left) == 1 else Choice(tuple(left))


def _as_its_array(b: Tracer, x: Traced) -> Traced:
    """A sum of arrays that starts from 0 is a number or an array. Whoever takes it apart expects the array."""
    arrays = [(test, option) for test, option in x.options if is_array(option)] if isinstance(x, Choice) else []
    if len(arrays) != 1:
        return x
    ((test, array),) = arrays
    b.guard(test)
    return array


def _has_array(x: Traced) -> bool:
    return any(_has_array(option) for _, option in x.options) if isinstance(x, Choice) else is_array(x)


def _split(b: Tracer, rule: Rule, operands: Sequence[Traced], keywords: Sequence[str], slot: int) -> Traced:
    """Compute every option and select one. Scalar ops cannot trap, and options that agree share their code."""
    choice, results = operands[slot], []
    for test, option in choice.options:
        decided = [option if operand is choice else operand for operand in operands]
        try:
            results.append((test, b.under(test, lambda decided=decided: apply(b, rule, decided, keywords))))  # type: ignore[misc]
        except Unsupported:
            if option is not None:
                raise
            b.guard(b.op("not", test))
    return merge(b, results)
