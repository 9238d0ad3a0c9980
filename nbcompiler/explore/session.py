"""The ways to open an explorer: on a call, on a function, on a cell's statements, or on graphs."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, Protocol

from nbcompiler.backends.text import Line
from nbcompiler.dispatch.dispatcher import Dispatcher
from nbcompiler.explore.compilation import Compilation, Subject, record
from nbcompiler.explore.reach import Reach
from nbcompiler.frontend.unit import Unit, signature_of
from nbcompiler.ir.errors import CompileError, ParseError
from nbcompiler.ir.graph import Graph
from nbcompiler.ir.pair_nodes import adopt_ids
from nbcompiler.ir.parser import parse
from nbcompiler.ir.torchscript import parse_torchscript
from nbcompiler.ops.values.variables import CellVariable
from nbcompiler.pipeline import Stage

if TYPE_CHECKING:
    from nbcompiler.explore.explorer import Explorer
    from nbcompiler.explore.profiling.report import Profile


class Compiled(Protocol):
    """What the explorer needs of a compiled function."""

    function: Any
    py_func: Any
    unit: Unit
    dispatcher: Dispatcher | None
    obstacle: str

    def example(self, /, *args: Any, **kwargs: Any) -> Sequence[Any]: ...


def open_explorer(compilations: Sequence[Compilation], subject: int = 0) -> Explorer:
    from nbcompiler.explore.explorer import Explorer  # ipywidgets is slow to import

    return Explorer(compilations, subject)


def explore_function(function: Compiled, args: Sequence[Any], kwargs: dict[str, Any]) -> Explorer:
    """With no arguments, a function that needs some shows its front end."""
    try:
        arguments = function.example(*args, **kwargs)
    except TypeError:
        if args or kwargs:
            raise
        arguments = None
    return open_explorer([compile_function(function, arguments)])


def profile_function(function: Compiled, args: Sequence[Any], kwargs: dict[str, Any]) -> Profile:
    """Of the very call that the user would make. As with `%timeit`, to ask is to consent to many runs."""
    subject = _subject_of(function, function.example(*args, **kwargs))
    return profile_subject(subject, function.py_func.__code__, _by_position(function.function, function))


def profile_subject(subject: Subject, code: CodeType, run: Callable[..., Any]) -> Profile:
    from nbcompiler.explore.profile import profile_call

    start, arguments = time.perf_counter(), subject.arguments or ()
    variant = subject.dispatcher.variant_to_show(arguments)
    placing_seconds = time.perf_counter() - start
    cells = [CellVariable(cell, name) for name, cell in subject.unit.cells.items()]
    reach = Reach(code, subject.unit.namespace, [*arguments, *(cell.get() for cell in cells)])
    subject.variables = {variable.key: (variable, variable.get()) for variable in (*reach.variables, *cells)}
    measured = profile_call(subject, run, [variant.placed])
    measured.compile_seconds += placing_seconds
    return measured


def compile_function(function: Compiled, arguments: Sequence[Any] | None) -> Compilation:
    subject = _subject_of(function, arguments)
    return record(subject, subject.passes)


def _by_position(callee: Callable[..., Any], function: Compiled) -> Callable[..., Any]:
    """Makes a call from a value for each of a function's parameters."""
    signature = signature_of(function.py_func)
    if all(each.kind <= each.POSITIONAL_OR_KEYWORD for each in signature.parameters.values()):
        return callee

    def call(*values: Any) -> Any:
        bound = inspect.BoundArguments(signature, dict(zip(signature.parameters, values)))
        return callee(*bound.args, **bound.kwargs)

    return call


def _subject_of(function: Compiled, arguments: Sequence[Any] | None) -> Subject:
    name = function.py_func.__name__
    if function.dispatcher is None:
        raise CompileError(f"{name} has no graph to explore: {function.obstacle}", advice="It runs as Python.")

    def export() -> list[Line]:
        from nbcompiler.export import mlir_lines

        lines: list[Line] = _by_position(lambda *a, **k: mlir_lines(function, a, k), function)(*(arguments or ()))
        return lines

    run_plain = _by_position(function.py_func, function)
    return Subject(name, function.unit, function.dispatcher, arguments, run_plain, export)


def explore_graphs(*graphs: str | Graph) -> Explorer:
    """Open a graph, or compare several, each with the one before. Text may be ours or TorchScript's."""
    if not graphs:
        raise TypeError("explore_graphs() needs at least one graph")
    stages: list[Stage] = []
    for number, given in enumerate(graphs, 1):
        graph = given.copy() if isinstance(given, Graph) else read_graph(str(given))
        if stages and not _ids(graph) & _ids(stages[-1].graph):
            adopt_ids(stages[-1].graph, graph)
        doc = "Compared with the graph before it." if stages else "The graph as it was given."
        stages.append(Stage(f"graph {number}", "graphs", doc, graph, 0.0, []))
    return open_explorer([Compilation("graphs" if len(stages) > 1 else "graph", stages)])


def _ids(graph: Graph) -> set[int]:
    return {node.id for node in graph.walk()}


def read_graph(text: str) -> Graph:
    """If neither reader accepts the text, the one that got further says what is wrong."""
    errors = []
    for reader in parse, parse_torchscript:
        try:
            return reader(text)
        except ParseError as error:
            errors.append(error)
    raise max(errors, key=lambda error: (error.line, error.column))
