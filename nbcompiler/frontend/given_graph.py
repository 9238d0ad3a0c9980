"""A graph that a user has written or edited, made ready to be compiled. Its text takes the place of Python's source."""

from __future__ import annotations

import hashlib
import inspect
import keyword
import re
from collections.abc import Iterator
from typing import Any

from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.errors import CompileError, LintError
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.lint import lint
from nbcompiler.ir.literals import Opaque
from nbcompiler.ir.parser import parse
from nbcompiler.ir.printer import text_lines
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import Level
from nbcompiler.ir.source import SourceFile, SourceRange
from nbcompiler.ir.types import ANY
from nbcompiler.ops.values.variables import Variable

NAME = "graph"
PLACED = ("prim::Region", "prim::PythonOp", "prim::LibraryCall")
JUMPS = ("prim::BreakStmt", "prim::ContinueStmt", "prim::ReturnStmt")
GIVE_NOTHING = {*JUMPS, "prim::Raise", "prim::Store", "py::expect", "py::publish", "py::write_cell"}
GIVE_NOTHING |= {"py::setitem", "py::delitem", "py::setattr", "py::set_field"}


def checked_copy(graph: Graph, namespace: dict[str, Any]) -> tuple[Graph, SourceFile]:
    """A copy whose nodes are credited to the lines of its text. Raises `CompileError` for the first that is wrong."""
    text, numbers = _text_of(graph)
    file = SourceFile(f"<{NAME}-{hashlib.sha256(text.encode()).hexdigest()[:12]}>", tuple(text.splitlines(True)))

    def range_of(node: Node) -> SourceRange:
        near = [node, *(user for value in node.outputs for user in value.users), *node.ancestors()]
        number = next((numbers[each.id] for each in near if each.id in numbers), len(file.lines))
        line = file.line(number).partition("  # ")[0]
        return SourceRange(file, NAME, number, len(line) - len(line.lstrip()), number, len(line.encode()))

    try:
        lint(graph)
        copy = graph.copy()
        for node in list(_all_nodes(copy)):
            node.source = range_of(node)
            _find_objects(node, namespace)
            if node.is_placed and (problem := _misuse(node)):
                raise LintError(node, problem)
    except LintError as error:
        advice = "Mend the graph, and give it to `script` again."
        raise CompileError(f"the graph does not lint: {error.problem}", range_of(error.node), advice) from None
    return copy, file


def _text_of(graph: Graph) -> tuple[str, dict[int, int]]:
    """As its author wrote it, unless it has been edited since. Also gives the number of each node's line."""
    if graph.parsed and str(parse(graph.parsed.text)) == str(graph):
        return graph.parsed
    lines = list(enumerate(text_lines(graph), 1))
    return str(graph), {line.node.id: number for number, line in reversed(lines) if line.node}


def _all_nodes(graph: Graph) -> Iterator[Node]:
    for node in graph.walk():
        yield node
        for inner in node.attrs.values():
            yield from _all_nodes(inner) if isinstance(inner, Graph) else ()


def _find_objects(node: Node, namespace: dict[str, Any]) -> None:
    """Text names a global, but cannot hold any other object that no module has."""
    for name, value in node.attrs.items():
        if isinstance(value, Opaque) and (found := re.fullmatch(r"global (\w+)", value.label)) and name == "variable":
            node.attrs[name] = Variable(namespace, found[1])
        elif isinstance(value, Opaque) and node.kind == "py::expect":
            return node.destroy()
        elif isinstance(value, Opaque) and name != "causes":
            raise LintError(node, f"<{value.label}> is an object that text cannot rebuild")
    return None


def _misuse(node: Node) -> str | None:
    """What no pass gets wrong, so that `lint` does not spend time on it."""
    schema, count = node.schema, len(node.outputs)
    if node.blocks and node.kind != "prim::Loop" and schema.level & Level.GENERIC and node.blocks[-1].params:
        return "its blocks take no parameters"
    if node.kind in JUMPS[:2] and not any(len(loop.carried) == len(node.inputs) for loop in enclosing_loops(node)[:1]):
        return "it must stand in a loop, and give a value for each that the loop carries"
    if node.kind == "prim::Store" and any(loop.carried for loop in enclosing_loops(node)):
        return "a loop either carries values or stores variables"
    if node.kind in ("prim::Load", "prim::Store") and "name" not in node.attrs:
        return "it needs the attribute name"
    if node.blocks or node.kind in PLACED or not schema.level & Level.GENERIC:
        return None
    wanted = node.attrs.get("count", count) if schema.variadic_results else int(node.kind not in GIVE_NOTHING)
    if count != wanted:
        return f"it gives {wanted} value{'s' * (wanted != 1)}, not {count}"
    names = [*node.attrs.get("keywords", ()), *([node.attrs.get("name", "_")] if schema.level & Level.PYTHON else [])]
    if node.kind != "py::expect" and not all(str(n).isidentifier() and not keyword.iskeyword(n) for n in names):
        return "an attribute or a keyword must be named as in Python"
    try:
        if inspect.isfunction(schema.evaluate):
            inspect.signature(schema.evaluate).bind(*node.inputs, **node.attrs)
    except TypeError as error:
        return f"its attributes do not fit: {error}"
    return None


def is_generic(graph: Graph) -> bool:
    """Whether a graph has only Python's ops. Any other has lost the checks that make machine code safe."""
    return all(node.schema.level & Level.GENERIC and node.kind not in PLACED for node in graph.walk())


def as_emitted(graph: Graph) -> Graph:
    """A generic graph as the emitter would give it: untyped, with its constants at the top, and with one result."""
    emitted = Graph(Level.GENERIC)
    cursor = Cursor(emitted.block.end)
    inputs = {value: emitted.block.head.add_output(hint=value.hint) for value in graph.inputs}
    results = cursor.clone_block(graph.block, inputs)
    if len(results) != 1:
        results = [cursor.value("prim::TupleConstruct", results) if results else emitted.constant(None)]
    emitted.block.end.set_inputs(results)
    for node in emitted.walk():
        for value in (*node.outputs, *(param for block in node.blocks for param in block.params)):
            value.type = value.type if value.is_constant or node.kind == "prim::Uninitialized" else ANY
    return emitted
