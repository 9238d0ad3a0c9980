"""The ways to open an explorer: on a call, on a function, on a cell's statements, or on graphs."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from nbcompiler.backends.text import Line
from nbcompiler.dispatch.dispatcher import Dispatcher
from nbcompiler.explore.compilation import Compilation, Subject, record
from nbcompiler.frontend.unit import Unit, signature_of
from nbcompiler.ir.errors import CompileError, ParseError
from nbcompiler.ir.graph import Graph
from nbcompiler.ir.pair_nodes import adopt_ids
from nbcompiler.ir.parser import parse
from nbcompiler.ir.torchscript import parse_torchscript
from nbcompiler.pipeline import Stage

if TYPE_CHECKING:
    from nbcompiler.explore.explorer import Explorer


class Compiled(Protocol):
    """What the explorer needs of a compiled function."""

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


def compile_function(function: Compiled, arguments: Sequence[Any] | None) -> Compilation:
    name, parameters = function.py_func.__name__, signature_of(function.py_func)
    if function.dispatcher is None:
        raise CompileError(f"{name} has no graph to explore: {function.obstacle}", advice="It runs as Python.")

    def as_call(values: Sequence[Any]) -> inspect.BoundArguments:
        return inspect.BoundArguments(parameters, dict(zip(parameters.parameters, values)))

    def run_plain(*values: Any) -> Any:
        call = as_call(values)
        return function.py_func(*call.args, **call.kwargs)

    def export() -> list[Line]:
        from nbcompiler.export import mlir_lines

        call = as_call(arguments or ())
        return mlir_lines(function, call.args, call.kwargs)

    subject = Subject(name, function.unit, function.dispatcher, arguments, run_plain, export)
    return record(subject, subject.passes)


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
