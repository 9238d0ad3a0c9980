"""Composite ops: functions in plain Python that are one node, with an inferred shape, until they are decomposed."""

from __future__ import annotations

import functools
import inspect
import itertools
import re
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from nbcompiler.analysis.aliases import base_of, written_arrays
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.schema import SCHEMAS
from nbcompiler.ir.types import Array
from nbcompiler.library.declare import add_rule
from nbcompiler.library.quantized import QuantizedArray
from nbcompiler.library.tracing.proxies import (
    LIBRARIES,
    Recorder,
    defaults_of,
    global_names,
    have_same_items,
    is_helper,
)
from nbcompiler.library.tracing.queries import items_in, python_class
from nbcompiler.library.tracing.rules import rule_of
from nbcompiler.library.tracing.tracer import Lazy, NeedsConstant, Number, Traced, Tracer, Unsupported
from nbcompiler.locks import cached_property
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.markers import ArraySpec
from nbcompiler.ops.values.scripted import original
from nbcompiler.ops.values.variables import read_cell

F = TypeVar("F", bound=Callable[..., Any])

REQUIRED = inspect.Parameter.empty
WRAPPED_OP = "_op"
"""The attribute under which the function that `script` makes for an op holds that op's own."""
ROLES = {"array": "array", "arrays": "list of arrays", "quantized": "QuantizedArray"}
"""What an input may be, and how a signature says so."""
Classes = type | tuple[type, ...]


@dataclass(frozen=True)
class Parameter:
    name: str
    role: str
    """One of "array", "arrays" (a list or tuple of them), "quantized" and "attribute"."""
    default: Any = REQUIRED
    annotation: str = ""
    specs: tuple[ArraySpec, ...] = ()
    """If there are any, each array must have the dtype and the rank of one of them."""

    @property
    def is_optional(self) -> bool:
        return self.default is not REQUIRED or bool(re.search(r"\b(None|Optional)\b", self.annotation))

    @property
    def wanted(self) -> str:
        allowed = " | ".join(map(repr, self.specs))
        return (f"list of {allowed}" if self.role == "arrays" else allowed) if allowed else ROLES.get(self.role, "")

    def misfit(self, given: Any, array: Classes) -> str | None:
        if self.role == "quantized":
            cls = given.cls if isinstance(given, Lazy) else type(given)
            return None if cls is QuantizedArray else f"{self.name} must be a QuantizedArray"
        arrays = [given] if self.role == "array" else given
        if not isinstance(arrays, list | tuple) or not all(isinstance(x, array) for x in arrays):
            return f"{self.name} must be {'an array' if self.role == 'array' else 'a list of arrays'}"
        for dtype, rank in map(_dtype_and_rank, arrays if self.specs else ()):
            if not any(spec.allows(dtype, [None] * rank) for spec in self.specs):
                return f"{self.name} must be {self.wanted}, not {dtype} of rank {rank}"
        return None


def _dtype_and_rank(x: Any) -> tuple[np.dtype[Any], int]:
    """Of an array, of its stand-in or of its type."""
    if isinstance(x, Value):
        return dtype_of(x), x.type.rank if isinstance(x.type, Array) else 0
    return x.dtype, len(x.shape)


@dataclass(frozen=True)
class Composite:
    """What a composite op is, as plain data."""

    name: str
    kind: str
    """Its op, such as `nn::relu`. A name that is defined again gets a number, since the old op may still be in use."""
    function: FunctionType
    parameters: tuple[Parameter, ...]
    outputs: int | None
    """How many results its annotation promises, if it has one."""

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @property
    def inputs(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.role != "attribute")

    @property
    def attributes(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.role == "attribute")

    def __str__(self) -> str:
        def spell(parameter: Parameter) -> str:
            role = parameter.wanted and f": {parameter.wanted}"
            return parameter.name + role + ("" if parameter.default is REQUIRED else f" = {parameter.default!r}")

        return f"{self.name}({', '.join(map(spell, self.parameters))})"

    def misfit(self, arguments: dict[str, Any], array: Classes) -> str | None:
        """What is wrong with the arrays among some arguments, if anything."""
        for parameter in self.inputs:
            given = arguments.get(parameter.name)
            if not (given is None and parameter.is_optional) and (problem := parameter.misfit(given, array)):
                return problem
        return None


def composite_of(function: Any) -> Composite | None:
    """The op that a function stands for, if `composite` made it."""
    rule = rule_of(function)
    op: Composite | None = getattr(rule and rule.decompose, "op", None)
    return op


def _text(annotation: Any) -> str:
    if annotation is REQUIRED:
        return ""
    return annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)


def _specs_in(annotation: Any, namespace: dict[str, Any]) -> tuple[ArraySpec, ...]:
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, namespace)
        except Exception:  # Python itself leaves such an annotation alone, so a broken one does no harm
            return ()
    inner = (spec for part in typing.get_args(annotation) for spec in _specs_in(part, namespace))
    return (annotation,) if isinstance(annotation, ArraySpec) else tuple(inner)


def parameters_of(signature: inspect.Signature, namespace: dict[str, Any]) -> tuple[Parameter, ...]:
    return tuple(_parameter_of(parameter, namespace) for parameter in signature.parameters.values())


def _parameter_of(parameter: inspect.Parameter, namespace: dict[str, Any]) -> Parameter:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise TypeError(f"a composite op cannot take {parameter}; take a list[np.ndarray], or name each argument")
    text = _text(parameter.annotation)
    holds_arrays = bool(re.search("array", text, re.IGNORECASE)) or text == "list"
    if re.match(r"[\w.]*(list|tuple|Sequence)\b", text, re.IGNORECASE) and holds_arrays:
        role = "attribute" if QuantizedArray.__name__ in text else "arrays"
    elif QuantizedArray.__name__ in text:
        role = "quantized"
    else:
        role = "array" if holds_arrays or (not text and parameter.default is REQUIRED) else "attribute"
    specs = _specs_in(parameter.annotation, namespace) if holds_arrays else ()
    return Parameter(parameter.name, role, parameter.default, text, specs)


def _count_outputs(text: str) -> int | None:
    if not text or "..." in text:
        return None
    if not (items := re.fullmatch(r"[\w.]*tuple\[(.*)\]", text, re.IGNORECASE)):
        return 1
    depths = itertools.accumulate({"[": 1, "(": 1, "]": -1, ")": -1}.get(letter, 0) for letter in items[1])
    return 1 + sum(letter == "," and not depth for letter, depth in zip(items[1], depths))


def composite(function: F) -> F:
    """Register a Python function as an op. Outside compiled code it stays the function that it was.

    A parameter annotated as an array, or with neither annotation nor default, is an array input. One annotated
    `list[np.ndarray]` takes any number of arrays. The others are attributes. `Array[np.float32]` also fixes a dtype.

    A body that branches and loops only on attributes, ranks, dtypes and the lengths of lists is one node with a shape.
    Any other is inlined, as a helper is.
    """
    if not isinstance(function, FunctionType):
        raise TypeError(f"composite() takes a function written in Python, not {type(function).__name__}")
    function = original(function)
    signature, name = inspect.signature(function), re.sub(r"\W", "_", function.__name__)
    family = "nn" if (function.__module__ or "").startswith("nbcompiler.nn.") else "composite"
    labels = itertools.chain([name], (f"{name}.{number}" for number in itertools.count(2)))
    label = next(label for label in labels if f"{family}::{label}" not in SCHEMAS)
    parameters = parameters_of(signature, function.__globals__)
    op = Composite(name, f"{family}::{label}", function, parameters, _count_outputs(_text(signature.return_annotation)))

    def checked(*args: Any, **kwargs: Any) -> Any:
        try:
            problem = op.misfit(signature.bind(*args, **kwargs).arguments, (np.ndarray, np.generic))
        except TypeError as error:
            problem = str(error)
        if problem:
            raise TypeError(f"{op}: {problem}")
        return function(*args, **kwargs)

    @functools.wraps(function)
    def decompose(b: Tracer, /, *args: Traced, **kwargs: Traced) -> Traced:
        return _open(b, op, signature.bind(*args, **kwargs))

    vars(decompose)["op"] = op
    add_rule(checked, None, op.kind, decompose=decompose)
    return cast(F, functools.update_wrapper(checked, function))


def _open(b: Tracer, op: Composite, bound: inspect.BoundArguments) -> Traced:
    if problem := op.misfit(bound.arguments, (Value, np.generic)):
        raise Unsupported(f"{op}: {problem}")
    before = b.anchor.previous
    try:
        result = _Opener(b, op).run(op.function, *bound.args, **bound.kwargs)
    except Unsupported as refusal:
        needed = _sources(refusal.operand) if isinstance(refusal, NeedsConstant) else set()
        for given in (bound.arguments.get(attribute.name) for attribute in op.attributes):
            counts = (x for x in items_in(given) if isinstance(x, Number) and python_class(x) is not float)
            if any(count.value in needed for count in counts):
                raise NeedsConstant(f"{op.name}: {refusal}", given) from None
        raise Unsupported(f"{op.name}: {refusal}") from None

    # If a guard fails Python runs the whole function again, which is right only if nothing visible was written.
    inputs = {base_of(x) for x in _parts(list(bound.arguments.values())) if isinstance(x, Value)}
    if any(base_of(array) in inputs for node in _between(before, b.anchor) for array in written_arrays(node)):
        with b.before(before.next):
            b.guard(b.flag(False))
        raise Unsupported(f"{op.name} writes to one of its inputs")
    if not all(isinstance(x, Value | Number | np.generic | int | float | None) for x in _parts(result)):
        raise Unsupported(f"{op.name} must return arrays or numbers, alone or in a tuple or a list")
    return result


def _sources(x: Traced) -> set[Value]:
    """The values, other than constants, from which some numbers are computed."""
    pending = [item.value if isinstance(item, Number) else item for item in items_in(x)]
    found = set[Value]()
    while pending:
        if isinstance(value := pending.pop(), Value) and not value.is_constant and value not in found:
            found.add(value)
            pending += value.node.inputs
    return found


def _parts(x: Traced) -> Iterator[Traced]:
    for item in items_in(x):
        yield from _parts(item.fields) if isinstance(item, Lazy) and item.cls is QuantizedArray else [item]


class _Opener(Recorder):
    """The body works on copies of the lists that it is given, which is right only if it leaves them as they are."""

    def __init__(self, b: Tracer, op: Composite) -> None:
        super().__init__(b)
        self.op = op

    def call(self, function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
        given = list(_lists_in((*args, *kwargs.values()))) if function is self.op.function else []
        before = list(map(tuple, given))
        result = super().call(function, *args, **kwargs)
        if not all(map(have_same_items, given, before)) or set(map(id, given)) & set(map(id, _lists_in(result))):
            self.refuse(Unsupported("it changes or gives back a list that it was given"))
        return result


def _lists_in(x: Any) -> Iterator[list[Any]]:
    yield from [x] if type(x) is list else []
    for item in x if type(x) in (tuple, list) else ():
        yield from _lists_in(item)


def _between(first: Node, last: Node) -> Iterator[Node]:
    while (first := first.next) is not last:
        yield first


def definitions_read(function: FunctionType) -> dict[tuple[int, str], tuple[Callable[[], Any], Any]]:
    """For each definition that tracing a function may use, a way to read it and what it is now."""
    found: dict[tuple[int, str], tuple[Callable[[], Any], Any]] = {}

    def note(owner: object, name: str, read: Callable[[], Any], names: set[str]) -> None:
        value = read()
        if (id(owner), name) in found or not (callable(value) or isinstance(value, ModuleType | np.dtype)):
            return
        found[id(owner), name] = read, value
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in (*LIBRARIES, "nbcompiler"):
            visit_namespace(vars(value), names)
        elif op := composite_of(value):
            visit(op.function)
        elif is_helper(helper := original(value)):
            visit(helper)

    def visit_namespace(namespace: dict[str, Any], names: set[str]) -> None:
        for name in names & namespace.keys():
            note(namespace, name, functools.partial(namespace.get, name), names)

    def visit(function: FunctionType) -> None:
        names = global_names(function.__code__)
        for default in (default for default in defaults_of(function) if type(default) is list):
            found[id(default), "items"] = functools.partial(have_same_items, default, tuple(default)), True
        visit_namespace(function.__globals__, names)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            note(cell, name, functools.partial(read_cell, cell), names)

    visit(function)
    return found
