"""Where each line runs, and why."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from nbcompiler.dispatch import Variant
from nbcompiler.frontend.unit import Unit
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.source import SourceFile, SourceRange
from nbcompiler.passes.place import FOR_TASKS, GLUE
from nbcompiler.passes.placed import KNOCK_ON, is_reached, python_ops, reason_for, stays_in_python

PLACEMENTS = ("native", "library", "python")
"""From best to worst. A line has the worst placement of anything on it, and of the helpers that it calls."""

DECLARATIONS = ast.Import | ast.ImportFrom | ast.Global | ast.Nonlocal


@dataclass
class Line:
    number: int
    text: str
    function: str
    placement: str = "native"
    remarks: list[str] = field(default_factory=list)


@dataclass
class Explanation:
    """`lines` holds the function's own lines in order, and then those of its helpers."""

    name: str
    lines: list[Line]

    def __str__(self) -> str:
        rows, function = [], None
        for line in self.lines:
            if line.function != function:
                rows.append(f"{(function := line.function)}:")
            rows.append(f"{line.number:>5}  {line.placement:<8}{line.text}")
            indent = " " * (15 + len(line.text) - len(line.text.lstrip()))
            rows += [f"{indent}^ {remark}" for remark in line.remarks]
        return "\n".join(rows)

    __repr__ = __str__


class _Notes:
    def __init__(self) -> None:
        self.lines: dict[tuple[SourceFile, int], Line] = {}

    def add(self, source: SourceRange | None, placement: str = "native", remark: str | None = None) -> None:
        for frame in source.stack() if source else ():
            line = self.lines.setdefault(
                (frame.file, frame.line), Line(frame.line, frame.file.line(frame.line), frame.function)
            )
            if remark in KNOCK_ON and line.placement == "python":
                continue  # the line has its reason already
            line.placement = max(line.placement, placement, key=PLACEMENTS.index)
            if remark and remark not in line.remarks and (frame is source or placement == "python"):
                line.remarks.append(remark)

    def variant(self, variant: Variant) -> None:
        graph = variant.graph
        for node in python_ops(graph):
            self.add(node.source, "python", reason_for(node))
        for node in graph.walk():
            if node.kind == "prim::Region":
                self.region(node, variant)
            elif node.kind == "prim::LibraryCall":
                self.add(node.source, "library", node.attrs["reason"])
            elif node.kind == "prim::Fork":
                self.add(node.source, "library", FOR_TASKS[node.kind])
            elif node.kind == "prim::Loop" and is_reached(node):
                if stays_in_python(node):
                    self.add(node.source, "python", "the loop runs in Python, since part of it must")
                else:
                    self.add(node.source, "library", "the loop runs on the host, to make its library calls")
        for remark in graph.remarks:
            self.add(remark.source, remark=remark.text)

    def region(self, node: Node, variant: Variant) -> None:
        generic: Graph = node.attrs.get("fallback", node.subgraph)
        runner = variant.regions.get(node)
        if node.attrs.get("deferred") and runner and runner.others.variants:
            return self.variant(runner.others.variants[0])
        for inner in generic.walk():
            if node.attrs.get("deferred") and inner.kind not in GLUE:
                self.add(inner.source, "python", "not compiled yet: it waits for a type that only a run can tell")
            elif inner.kind != "prim::Constant":
                self.add(inner.source)
        return None


def explain(unit: Unit, variant: Variant) -> Explanation:
    notes = _Notes()
    for statement in _statements(unit.body):
        notes.add(unit.range_of(statement))
    notes.variant(variant)
    first_seen = list(dict.fromkeys(line.function for line in notes.lines.values()))
    return Explanation(
        unit.name, sorted(notes.lines.values(), key=lambda line: (first_seen.index(line.function), line.number))
    )


def _statements(body: list[ast.stmt]) -> list[ast.stmt]:
    """Those that do something. What lies inside a statement that Python runs belongs to that statement."""
    found = []
    for statement in body:
        is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        found += [] if is_docstring or isinstance(statement, DECLARATIONS) else [statement]
        if isinstance(statement, ast.If | ast.For | ast.While | ast.With | ast.Try):
            found += [
                inner for part in ("body", "orelse", "finalbody") for inner in _statements(getattr(statement, part, []))
            ]
    return found


def explain_uncompiled(name: str, file: SourceFile, numbers: list[int], reason: str) -> Explanation:
    lines = [Line(number, file.line(number), name, "python") for number in numbers]
    lines[0].remarks.append(f"the whole function runs as Python: {reason}")
    return Explanation(name, lines)
