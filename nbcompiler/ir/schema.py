"""What each kind of node is: its arguments, its effects and its meaning, declared once as data."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbcompiler.ir.graph import Node


class Effect(enum.Flag):
    NONE = 0
    READS = enum.auto()
    """The result depends on memory that may change."""
    ALLOCATES = enum.auto()
    """The result is a new mutable object, so two such nodes are not interchangeable."""
    WRITES = enum.auto()
    """It changes its first input, if that is an array, and otherwise something outside the graph."""
    RAISES = enum.auto()
    """It may leave the block early."""
    RANDOM = enum.auto()
    """It gives another result each time."""
    UNKNOWN = READS | ALLOCATES | WRITES | RAISES | RANDOM


KEPT = Effect.WRITES | Effect.RAISES | Effect.RANDOM
"""Effects that keep a node alive, and in its place, when nothing uses its results."""
VIEWS = ("array::view", "array::reshape", "complex::join", "complex::split")
"""The primitives whose result shares the memory of their first input."""


class Level(enum.Flag):
    """The phases of the pipeline. Each op says in which of them it is legal."""

    EMITTED = enum.auto()
    PYTHON = enum.auto()
    ARRAYS = enum.auto()
    LOOPS = enum.auto()
    GENERIC = EMITTED | PYTHON
    NATIVE = ARRAYS | LOOPS
    ALL = GENERIC | NATIVE


@dataclass(frozen=True)
class Schema:
    """One kind of node.

    `evaluate` takes the node's inputs by position and its attributes by keyword. After the inputs it gets each
    block as a function. The interpreter gives meaning to the few ops that have no `evaluate`. `check` is the type rule:
    it says what is wrong with a node, if anything.
    """

    kind: str
    signature: inspect.Signature
    level: Level
    effects: Effect = Effect.NONE
    attributes: Mapping[str, type] = field(default_factory=dict)
    blocks: int = 0
    evaluate: Callable[..., Any] | None = None
    check: Callable[[Node], str | None] | None = None
    python: str | None = None
    """How the host spells it, where that is quicker than calling `evaluate`. It may name operands and attributes."""
    variadic_results: bool = False
    """Whether `evaluate` gives a sequence, with an item for each output."""

    def __str__(self) -> str:
        """What holds of every such node, in TorchScript's notation. `schema_of` knows more, from a node's types."""
        is_unknown = self.effects == Effect.UNKNOWN
        parameters = [f"{'Any(*!) ' * is_unknown}{parameter}" for parameter in self.signature.parameters.values()]
        result = "Any(*)" if is_unknown else "Any"
        if Effect.WRITES in self.effects and self.kind.startswith("array::"):
            parameters[0], result = f"Tensor(a!) {parameters[0]}", "()"
        elif self.kind in VIEWS:
            parameters[0], result = f"Tensor(a) {parameters[0]}", "Tensor(a)"
        return f"{self.kind}({', '.join(parameters)}) -> {result}"

    def match(self, arguments: Sequence[Any], keywords: Sequence[str] = ()) -> inspect.BoundArguments:
        """Bind arguments, the last of which have `keywords`, and fill in defaults. Raises TypeError on a misfit."""
        return bind(self.signature, arguments, keywords)


def split_arguments(arguments: Sequence[Any], keywords: Sequence[str]) -> tuple[Sequence[Any], dict[str, Any]]:
    positional = len(arguments) - len(keywords)
    return arguments[:positional], dict(zip(keywords, arguments[positional:]))


def bind(signature: inspect.Signature, arguments: Sequence[Any], keywords: Sequence[str]) -> inspect.BoundArguments:
    positional, named = split_arguments(arguments, keywords)
    bound = signature.bind(*positional, **named)
    bound.apply_defaults()
    return bound


SCHEMAS: dict[str, Schema] = {}
_SCIPY = ("fft", "linalg", "ndimage", "signal", "sparse", "spatial", "special", "stats")
DECLARED_LATE = {"nn": "nbcompiler.nn"} | {f"scipy.{name}": f"nbcompiler.library.scipy.{name}" for name in _SCIPY}
"""For the families of ops that are slow to import, the modules that declare them."""


@cache
def _signature_from(text: str) -> inspect.Signature:
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    names = text.replace(",", " ").split()
    return inspect.Signature([inspect.Parameter(name.lstrip("*"), kinds[name.count("*")]) for name in names])


def declare(kind: str, inputs: str | inspect.Signature, level: Level, **facts: Any) -> Schema:
    """Add an op. Its inputs are a signature, or names such as `"array, *indices"`."""
    inputs = _signature_from(inputs) if isinstance(inputs, str) else inputs
    assert kind not in SCHEMAS, f"{kind} is declared twice"
    SCHEMAS[kind] = Schema(kind, inputs, level, **facts)
    return SCHEMAS[kind]
