"""The stages of the front end as Python, for the explorer's tab."""

from __future__ import annotations

from typing import Any

from pygments.lexers.python import PythonLexer

from nbcompiler.backends.python.printer import python_lines
from nbcompiler.backends.text import Line
from nbcompiler.explore.compilation import Compilation
from nbcompiler.explore.highlight import highlight
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph

Rows = list[dict[str, Any]]


def python_by_stage(compilation: Compilation) -> dict[str, Any]:
    """Under "python", rows for each stage of the front end, or None where the last ones still hold."""
    found, last, lexer = list[Rows | None](), list[Line](), PythonLexer()
    for stage in compilation.stages if compilation.subject else ():
        if stage.phase == "front end":
            lines = _lines(stage.graph)
            is_same = [_shown(line) for line in lines] == [_shown(line) for line in last]
            runs = [] if is_same else highlight("\n".join(line.text for line in lines), lexer)
            found.append([{"runs": own, "keys": _shown(line)[1]} for own, line in zip(runs, lines)] or None)
            last = lines
    return {"python": found} if found else {}


def _lines(graph: Graph) -> list[Line]:
    try:
        return python_lines(graph)
    except CompileError as refusal:
        return [Line(f"# {refusal.problem}", None)]


def _shown(line: Line) -> tuple[str, list[str]]:
    """A line shows its own node, and the operands that have no names, since those are written into it."""
    nodes = [line.node] if line.node else []
    for node in nodes:  # grows as operands are met
        nested = (value for value in node.inputs if len(value.uses) == 1 and not value.hint and value.node.inputs)
        nodes += [value.node for value in nested if not value.node.blocks]
    return line.text, [str(node.id) for node in nodes]
