"""Composite ops: functions in plain Python that are one node, with an inferred shape, until they are decomposed."""

from __future__ import annotations

import functools
import inspect
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from nbcompiler.analysis.aliases import base_of, written_arrays
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.schema import SCHEMAS
from nbcompiler.library.declare import add_rule
from nbcompiler.library.tracing.proxies import LIBRARIES, Recorder, global_names, is_helper
from nbcompiler.library.tracing.queries import items_in, known, python_class
from nbcompiler.library.tracing.rules import rule_of
from nbcompiler.library.tracing.tracer import NeedsConstant, Number, Traced, Tracer, Unsupported
from nbcompiler.ops.values.scripted import original
from nbcompiler.ops.values.variables import read_cell

F = TypeVar("F", bound=Callable[..., Any])

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Parameter:
    name: str
    role: str
    """One of "array", "arrays" (a list or tuple of them) and "attribute"."""
    default: Any = REQUIRED
    annotation: str = ""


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

    @property
    def inputs(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.role != "attribute")

    @property
    def attributes(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.role == "attribute")

    def __str__(self) -> str:
        def spell(parameter: Parameter) -> str:
            role = {"array": ": array", "arrays": ": list of arrays"}.get(parameter.role, "")
            return parameter.name + role + ("" if parameter.default is REQUIRED else f" = {parameter.default!r}")

        return f"{self.name}({', '.join(map(spell, self.parameters))})"

    def misfit(self, arguments: dict[str, Any], array: type | tuple[type, ...]) -> str | None:
        """What is wrong with the arrays among some arguments, if anything."""
        for parameter in self.inputs:
            given = arguments.get(parameter.name)
            if given is None and parameter.default is not REQUIRED:
                continue
            if parameter.role == "array" and not isinstance(given, array):
                return f"{parameter.name} must be an array"
            is_list = isinstance(given, list | tuple) and all(isinstance(item, array) for item in given)
            if parameter.role == "arrays" and not is_list:
                return f"{parameter.name} must be a list of arrays"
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


def parameter_of(parameter: inspect.Parameter) -> Parameter:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise TypeError(f"a composite op cannot take {parameter}; take a list[np.ndarray], or name each argument")
    text = _text(parameter.annotation)
    holds_arrays = bool(re.search("array", text, re.IGNORECASE)) or text == "list"
    if re.match(r"[\w.]*(list|tuple|Sequence)\b", text, re.IGNORECASE) and holds_arrays:
        role = "arrays"
    else:
        role = "array" if holds_arrays or (not text and parameter.default is REQUIRED) else "attribute"
    return Parameter(parameter.name, role, parameter.default, text)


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
    `list[np.ndarray]` takes any number of arrays. The others are attributes. The body may branch on attributes, ranks
    and dtypes, loop over lists, compute with shapes and call other composites. It may not write to its inputs.
    """
    if not isinstance(function, FunctionType):
        raise TypeError(f"composite() takes a function written in Python, not {type(function).__name__}")
    function = original(function)
    signature, name = inspect.signature(function), re.sub(r"\W", "_", function.__name__)
    family = "nn" if function.__module__.startswith("nbcompiler.nn.") else "composite"
    labels = itertools.chain([name], (f"{name}.{number}" for number in itertools.count(2)))
    label = next(label for label in labels if f"{family}::{label}" not in SCHEMAS)
    parameters = tuple(map(parameter_of, signature.parameters.values()))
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
        result = Recorder(b).run(op.function, *bound.args, **bound.kwargs)
    except Unsupported as refusal:
        counts = [known(bound.arguments.get(attribute.name)) for attribute in op.attributes]
        counts = [x for x in counts if isinstance(x, Number) and python_class(x) is not float]
        if isinstance(refusal, NeedsConstant) and counts:
            raise NeedsConstant(f"{op.name}: {refusal}", counts[0]) from None
        raise Unsupported(f"{op.name}: {refusal}") from None

    # If a guard fails Python runs the whole function again, which is right only if nothing visible was written.
    given = {base_of(x) for x in items_in(list(bound.arguments.values())) if isinstance(x, Value)}
    if any(base_of(array) in given for node in _between(before, b.anchor) for array in written_arrays(node)):
        with b.before(before.next):
            b.guard(b.flag(False))
        raise Unsupported(f"{op.name} writes to one of its inputs")
    items = result if type(result) is tuple else [result]
    if not all(isinstance(x, Value | Number | np.generic | int | float) for x in items):
        raise Unsupported(f"{op.name} must return arrays or numbers, alone or in a tuple")
    return result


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
        visit_namespace(function.__globals__, names)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            note(cell, name, functools.partial(read_cell, cell), names)

    visit(function)
    return found
