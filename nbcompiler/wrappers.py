"""A Python function for what `script` takes that has no statements to compile: a composite op, or a graph."""

from __future__ import annotations

import ast
import inspect
import keyword
import linecache
from collections.abc import Sequence
from functools import WRAPPER_ASSIGNMENTS, partial
from types import FunctionType
from typing import Any

from nbcompiler import pipeline
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.context import decline
from nbcompiler.frontend.given_graph import NAME, as_emitted, checked_copy, is_generic
from nbcompiler.frontend.unit import GIVEN_UNIT, Unit
from nbcompiler.interpreter import interpret
from nbcompiler.ir.graph import Graph, Value
from nbcompiler.ir.source import SourceFile
from nbcompiler.ir.types import Scalar
from nbcompiler.library.composite import WRAPPED_OP, Composite
from nbcompiler.runtime.host import load_host

ON_THE_INTERPRETER = "its graph has ops from after `form regions`, so the reference interpreter runs it"


def register(file: SourceFile) -> None:
    linecache.cache[file.name] = sum(map(len, file.lines)), None, list(file.lines), file.name


def _unused(name: str, taken: Sequence[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken or keyword.iskeyword(name) else name


def calling_op(function: FunctionType, op: Composite) -> FunctionType:
    """A function with the op's own parameters, which only calls it. The op is then one node, as it is anywhere."""
    given = op.signature.parameters
    name = op.name if op.name.isidentifier() and not keyword.iskeyword(op.name) else "op"
    callee, bare = _unused("op", [name, *given]), [inspect.Parameter(p.name, p.kind) for p in given.values()]
    arguments = ", ".join(f"{p.name}={p.name}" if p.kind is p.KEYWORD_ONLY else p.name for p in bare)
    lines = f"def {name}{inspect.Signature(bare)}:\n", f"    return {callee}({arguments})\n"
    register(file := SourceFile(f"<{op.kind}{inspect.Signature(bare)}>", lines))
    namespace: dict[str, Any] = {callee: function}
    exec(compile("".join(lines), file.name, "exec"), namespace)
    wrapper: FunctionType = namespace.pop(name)
    for attribute in (*WRAPPER_ASSIGNMENTS, "__defaults__", "__kwdefaults__"):
        setattr(wrapper, attribute, getattr(op.function, attribute))
    vars(wrapper)[WRAPPED_OP] = function
    return wrapper


def running_graph(given: Graph, namespace: dict[str, Any]) -> FunctionType:
    """A function that runs a graph with no compiling, and tells the front end to take that graph for its own."""
    graph, file = checked_copy(given, namespace)
    register(file)
    names: list[str] = []
    for value in graph.inputs:
        names.append(_unused(value.hint if value.hint.isidentifier() else "argument", names))
    callee = _unused("run", names)
    tree = ast.parse(
        f"def make({callee}):\n def {NAME}({', '.join(names)}): return {callee}({', '.join(names)})[0]\n return {NAME}"
    )
    first = next(number for number, line in enumerate(file.lines, 1) if line.lstrip().startswith(NAME))
    for syntax in ast.walk(tree):
        vars(syntax).update(lineno=first, end_lineno=first, col_offset=0, end_col_offset=0)
    definition: Any = tree.body[0].body[0]  # type: ignore[attr-defined]

    unit: Unit | str = ON_THE_INTERPRETER
    run: Any = partial(_interpret, graph)
    if is_generic(graph):
        unit = Unit(NAME, file, names, definition.body, namespace, qualname=NAME, graph=as_emitted(graph))
        with compiling(graph):
            run = partial(load_host(pipeline.front_end(unit), namespace, lambda region: decline))
    made: dict[str, Any] = {}
    exec(compile(tree, file.name, "exec"), namespace, made)
    function: FunctionType = made["make"](run)
    function.__qualname__, vars(function)[GIVEN_UNIT] = NAME, unit
    return function


def _interpret(graph: Graph, *arguments: Any) -> list[Any]:
    results = interpret(graph, list(map(_as_declared, arguments, graph.inputs)))
    return results if len(results) == 1 else [tuple(results) or None]


def _as_declared(argument: Any, param: Value) -> Any:
    """Scalar ops take machine types, so a Python number becomes the one that its parameter names."""
    is_number = type(argument) in (bool, int, float) and isinstance(param.type, Scalar) and not param.type.is_python
    return param.type.cls(argument) if is_number else argument  # type: ignore[attr-defined]
