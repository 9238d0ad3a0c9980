"""Where each line runs, and why."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nbcompiler.dispatch.variant import Mode, Variant
from nbcompiler.frontend.unit import Unit
from nbcompiler.ir.graph import Node
from nbcompiler.ir.source import SourceFile, SourceRange
from nbcompiler.passes.regions.form_regions import FOR_TASKS, TOO_SMALL
from nbcompiler.passes.regions.report import (
    KNOCK_ON,
    cold_arms,
    generic_graph,
    hosted_nodes,
    in_python,
    stays_in_python,
)
from nbcompiler.passes.types.type_rules import GLUE, warm_nodes
from nbcompiler.splice.rewrite import Splicer

PLACEMENTS = ("native", "library", "python")
"""From best to worst. A line has the worst placement of anything on it, and of the helpers that it calls."""

WAITS = "not compiled yet: it waits for a type that only a run can tell"
DRIVES = "the loop runs on the host, to make its library calls"
LEAVES = "native code leaves for this, and comes back at the end of the iteration"
DECLARATIONS = ast.Import | ast.ImportFrom | ast.Global | ast.Nonlocal

MOST_LIMITS = 3
"""Of the sizes from which native code would pay, only the least are named."""


@dataclass
class Line:
    number: int
    text: str
    function: str
    placement: str = "native"
    remarks: list[str] = field(default_factory=list)
    work: str = "native"
    """The placement, leaving aside the Python that only joins native code and library calls."""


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
        self.with_nodes: set[tuple[SourceFile, int]] = set()

    def add(self, source: SourceRange | None, placement: str = "native", remark: str | None = None) -> None:
        """The Python that only joins other work decides a line's placement if the line has nothing else."""
        is_joining = remark in (TOO_SMALL, DRIVES) or (remark or "").startswith(TOO_SMALL)
        for frame in source.stack() if source else ():
            line = self.line_at(frame)
            is_first = (frame.file, frame.line) not in self.with_nodes
            self.with_nodes.add((frame.file, frame.line))
            if (remark in (*KNOCK_ON, WAITS) and line.placement == "python") or (is_joining and not is_first):
                continue
            line.placement = max(line.placement, placement, key=PLACEMENTS.index)
            line.work = line.work if is_joining else max(line.work, placement, key=PLACEMENTS.index)
            if remark and remark not in line.remarks and (frame is source or placement == "python"):
                line.remarks.append(remark)

    def line_at(self, frame: SourceRange) -> Line:
        return self.lines.setdefault(
            (frame.file, frame.line), Line(frame.line, frame.file.line(frame.line), frame.function)
        )

    def variant(self, variant: Variant, stretches: Sequence[Variant] = (), too_small: str | None = None) -> None:
        graph = variant.placed if variant.mode is Mode.PYTHON or too_small else variant.graph
        nodes, findings = hosted_nodes(graph), in_python(graph)
        for finding in findings:
            if finding.reason != TOO_SMALL:
                self.add(finding.source, "python", finding.reason)
        for cause in (cause for branch in cold_arms(graph) for cause in branch.attrs["causes"].items):
            self.add(cause.source, "library" if cause.is_library else "python", cause.reason)
            self.add(cause.source, remark=LEAVES)
        for node in nodes:
            if node.kind == "prim::LibraryCall":
                self.add(node.source, "library", node.attrs["reason"])
            elif node.kind == "prim::Fork":
                self.add(node.source, "library", FOR_TASKS[node.kind])
            elif node.kind == "prim::Loop" and stays_in_python(node):
                reason = None if "reason" in node.attrs else "the loop runs in Python, since part of it must"
                self.add(node.source, "python", reason)
        for region in (node for node in nodes if node.kind == "prim::Region"):
            self.region(region, variant, stretches, too_small)
        for node in nodes:
            if node.kind == "prim::Loop":
                self.add(node.source, "python", TOO_SMALL if node.attrs.get("reason") == TOO_SMALL else DRIVES)
        for finding in findings:
            self.add(finding.source, "python", finding.reason)
        for remark in graph.remarks:
            self.add(remark.source, remark=remark.text)

    def region(self, node: Node, variant: Variant, stretches: Sequence[Variant], too_small: str | None) -> None:
        inside = [inner for inner in warm_nodes(list(generic_graph(node).block)) if inner.kind != "prim::Constant"]
        if not node.attrs.get("deferred"):
            for inner in inside:
                self.add(inner.source, *(("python", too_small) if too_small else ()))
            return
        later = variant.deferred[node].variants[:1] if node in variant.deferred else stretches
        for known in later:
            self.variant(known, too_small=TOO_SMALL if known.mode is Mode.PYTHON else None)
        for inner in inside:
            own = inner.source.stack()[0] if inner.source else None
            if own and inner.kind not in GLUE and (not later or (own.file, own.line) not in self.with_nodes):
                self.add(inner.source, "python", WAITS)


def explain(unit: Unit, variant: Variant, arguments: Sequence[Any], splicer: Splicer | None = None) -> Explanation:
    """`splicer` has the stretches of a mixed function, which know the types that only a run can tell."""
    notes, too_small = _Notes(), None
    if variant.is_too_small(arguments):
        limits = " and ".join(map(str, sorted(variant.thresholds or (), key=lambda each: each.least)[:MOST_LIMITS]))
        too_small = f"{TOO_SMALL} while {limits}" if limits else TOO_SMALL
    dispatchers = [stretch.dispatcher for stretch in splicer.stretches.values()] if splicer else []
    stretches = [d.variants[0] for d in dispatchers if d and d.variants and d.variants[0].mode is not Mode.MIXED]
    notes.variant(variant, sorted(stretches, key=lambda stretch: stretch.mode is Mode.PYTHON), too_small)
    is_all_python = too_small or (variant.mode is Mode.PYTHON and bool(notes.with_nodes))
    for statement in _statements(unit.body):
        if (unit.file, statement.lineno) not in notes.lines:  # it only names a value or returns one
            notes.line_at(unit.range_of(statement)).placement = "python" if is_all_python else "native"
    own_first = list(dict.fromkeys([unit.name, *(line.function for line in notes.lines.values())]))
    return Explanation(
        unit.name, sorted(notes.lines.values(), key=lambda line: (own_first.index(line.function), line.number))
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
    lines = [Line(number, file.line(number), name, "python", work="python") for number in numbers]
    lines[0].remarks.append(f"the whole function runs as Python: {reason}")
    return Explanation(name, lines)
