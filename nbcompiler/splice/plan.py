"""Choose the stretches of a function's own syntax that are to be compiled, by where placement put its nodes.

A stretch is a run of neighbouring statements that need no Python, or one such expression inside a statement that does.
One whose types only a run can tell may turn out to need Python after all, so it has smaller stretches inside it.

    for name in names:                  for name in names:
        y = np.exp(-table * 2)    ->        <a stretch of statements>
        print(name, (y * y).sum())          print(name, <a stretch that is an expression>)
"""

from __future__ import annotations

import ast
import bisect
import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nbcompiler.frontend import scopes, snippets
from nbcompiler.frontend.unit import Unit
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.types import ANY, Array
from nbcompiler.library.solvers import calls_solver, names_solver
from nbcompiler.passes.regions.cost_model import ITERATING, is_eager
from nbcompiler.passes.regions.report import generic_graph, hosted_nodes, needs_python
from nbcompiler.passes.types.type_rules import GLUE, predict, warm_nodes
from nbcompiler.splice.variables import Names, Variables, blocks_of

MANY_OPS = 16
"""So many scalar ops may pay for an entry, with no loop and no arrays."""
STAY = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom | ast.Raise
COMPUTE = ast.BinOp | ast.UnaryOp | ast.Call | ast.Compare | ast.Subscript | ast.IfExp | ast.ListComp | ast.DictComp


class Kind(enum.Flag):
    PYTHON = enum.auto()
    HOSTED = enum.auto()
    NATIVE = enum.auto()
    HEAVY = enum.auto()
    LOOP = enum.auto()
    UNCERTAIN = enum.auto()
    IN_HELPER = enum.auto()
    SOLVER = enum.auto()


class Mark(NamedTuple):
    start: tuple[int, int]
    end: tuple[int, int]
    kind: Kind


@dataclass
class Plan:
    runs: list[tuple[ast.stmt, ...]] = field(default_factory=list)
    """Outer ones first."""
    expressions: list[ast.expr] = field(default_factory=list)
    callees: list[ast.Call] = field(default_factory=list)
    """Calls of helpers that are mixed themselves, and so are compiled on their own."""
    solvers: list[ast.Call] = field(default_factory=list)
    """Calls of SciPy's solvers, which get native code for their functions."""
    objects: Names = field(default=frozenset(), compare=False)
    """The variables that Python's statements assign, or that the caller does."""

    def __bool__(self) -> bool:
        return bool(self.runs or self.expressions or self.callees or self.solvers)


def plan_stretches(unit: Unit, variables: Variables, placed: Graph, shown: ast.stmt | None = None) -> Plan:
    """The statement whose value a cell shows must stay an expression, so it is no part of a run."""
    planner = _Planner(variables, sorted(_marks(placed), key=lambda mark: mark.start), shown)
    planner.block(unit.body)
    planner.plan.solvers = _solver_calls(unit.body, planner.marks)
    planner.plan.objects = frozenset(planner.assigned_by_python) | variables.parameters
    return planner.plan


def _solver_calls(body: list[ast.stmt], marks: list[Mark]) -> list[ast.Call]:
    """Those that the graph shows, and those that stand inside them or inside a snippet."""
    own = [mark for mark in marks if Kind.SOLVER in mark.kind and Kind.IN_HELPER not in mark.kind]
    calls = (node for statement in body for node in ast.walk(statement) if isinstance(node, ast.Call)) if own else ()
    found = []
    for call in calls:
        start, end = (call.lineno, call.col_offset), (call.end_lineno or 0, call.end_col_offset or 0)
        around = [mark for mark in own if mark.start <= start and end <= mark.end]
        found += [call] if around and (names_solver(call) or (start, end) in (mark[:2] for mark in around)) else []
    return found


def _marks(placed: Graph) -> list[Mark]:
    found: list[tuple[Node, Kind]] = []
    for node in hosted_nodes(placed):
        if node.kind == "prim::Region":
            kind = Kind.NATIVE | Kind.UNCERTAIN if node.attrs.get("deferred") else Kind.NATIVE
            work = (inner for inner in warm_nodes(list(generic_graph(node).block)) if inner.kind not in GLUE)
            found += [
                (inner, kind | Kind.HEAVY if _is_heavy(inner) else kind) for inner in work if inner.kind != "prim::If"
            ]
        elif calls_solver(node):
            found.append((node, Kind.PYTHON | Kind.SOLVER | Kind.NATIVE | Kind.HEAVY))
        elif needs_python(node) or node.kind == "prim::Try":
            found.append((node, Kind.PYTHON))
        elif node.kind in ("prim::PythonOp", "prim::LibraryCall"):
            is_unknown = any(ANY in leaves(value.type) for value in node.inputs)
            found.append((node, Kind.HOSTED | Kind.UNCERTAIN if is_unknown else Kind.HOSTED))
    marks = []
    for node, kind in found:
        kind |= Kind.LOOP if node.kind == "prim::Loop" else kind
        for own in node.source.stack()[:1] if node.source else ():
            kind |= Kind.IN_HELPER if own is not node.source else kind
            marks.append(Mark((own.line, own.column), (own.end_line, own.end_column), kind))
    return marks


def _is_heavy(node: Node) -> bool:
    if node.blocks or node.kind == "prim::Raise":
        return node.kind == "prim::Loop"
    if not (prediction := predict(node)).refusal:
        return not prediction.primitives.isdisjoint(ITERATING)
    is_on_array = any(isinstance(value.type, Array) for value in node.inputs)
    return node.kind.startswith(("np::", "scipy::")) or (
        is_on_array and node.kind not in ("py::getitem", "py::setitem")
    )


class _Planner:
    def __init__(self, variables: Variables, marks: list[Mark], shown: ast.stmt | None) -> None:
        self.variables, self.marks, self.shown, self.plan = variables, marks, shown, Plan()
        self.starts = [mark.start for mark in marks]
        self.assigned_by_python: set[str] = set()

    def inside(self, first: ast.stmt | ast.expr, last: ast.stmt | ast.expr | None = None) -> list[Mark]:
        last = last or first
        start, end = (first.lineno, first.col_offset), (last.end_lineno or 0, last.end_col_offset or 0)
        near = self.marks[bisect.bisect_left(self.starts, start) : bisect.bisect_left(self.starts, end)]
        return [mark for mark in near if mark.end <= end]

    def kind_of(self, first: ast.stmt | ast.expr, last: ast.stmt | ast.expr | None = None) -> Kind:
        kind = Kind(0)
        for mark in self.inside(first, last):
            kind |= mark.kind
        return kind

    def is_worth_a_try(self, first: ast.stmt | ast.expr, last: ast.stmt | ast.expr | None = None) -> bool:
        marks = [mark for mark in self.inside(first, last) if Kind.NATIVE in mark.kind]
        return any(Kind.HEAVY in mark.kind for mark in marks) or len(marks) >= (1 if is_eager() else MANY_OPS)

    def may_be_compiled(self, statement: ast.stmt) -> bool:
        nodes = list(scopes.in_scope([statement]))
        deleted = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del)}
        return not (
            isinstance(statement, STAY)
            or statement is self.shown
            or Kind.PYTHON in self.kind_of(statement)
            or set(snippets.ways_out(statement)) - {snippets.RETURN}
            or deleted & self.variables.locals
        )

    def block(self, statements: Sequence[ast.stmt]) -> None:
        run: list[ast.stmt] = []
        for statement in statements:
            kind = self.kind_of(statement)
            if self.may_be_compiled(statement) and (Kind.NATIVE in kind or (run and not kind)):
                run.append(statement)
            else:
                self.run(run)
                self.in_python(statement)
                run = []
        self.run(run)

    def run(self, statements: list[ast.stmt]) -> None:
        while statements and not self.kind_of(statements[-1]):
            self.in_python(statements.pop())
        if statements and self.is_worth_a_try(statements[0], statements[-1]):
            self.plan.runs.append(tuple(statements))
            if Kind.UNCERTAIN not in self.kind_of(statements[0], statements[-1]):
                return
            for statement in statements:
                self.run([statement]) if len(statements) > 1 else self.in_python(statement)
        else:
            for statement in statements:
                self.in_python(statement)

    def in_python(self, statement: ast.stmt) -> None:
        if not blocks_of(statement) or isinstance(statement, ast.With):
            self.assigned_by_python |= scopes.written([statement] if not blocks_of(statement) else statement.items)  # type: ignore[attr-defined]
        for child in ast.iter_child_nodes(statement) if not isinstance(statement, STAY) else ():
            if not isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
                self.expression(child, statement)
        for block in blocks_of(statement):
            self.block(block)

    def expression(self, syntax: ast.AST, statement: ast.stmt) -> None:
        if isinstance(syntax, ast.Lambda | ast.JoinedStr) or (
            isinstance(syntax, ast.expr) and not self.is_worth_a_try(syntax)
        ):
            return
        if isinstance(syntax, COMPUTE) and isinstance(getattr(syntax, "ctx", ast.Load()), ast.Load):
            kind = self.kind_of(syntax)
            has_been_tried = (statement,) in self.plan.runs and syntax is getattr(statement, "value", None)
            is_closed = Kind.PYTHON not in kind and not scopes.written([syntax])
            if is_closed and not (has_been_tried and self.is_all_of(statement)):
                self.plan.expressions.append(syntax)
                if Kind.UNCERTAIN not in kind:
                    return
            if isinstance(syntax, ast.Call) and self.has_work_in_helper(syntax):
                self.plan.callees.append(syntax)
        for child in ast.iter_child_nodes(syntax):
            self.expression(child, statement)

    def is_all_of(self, statement: ast.stmt) -> bool:
        """Whether a statement does nothing beside computing its value."""
        value: ast.expr = statement.value  # type: ignore[attr-defined]
        return len(self.inside(statement)) == len(self.inside(value))

    def has_work_in_helper(self, call: ast.Call) -> bool:
        """A lone call of NumPy's has nothing to be fused with, and would not pay for finding the compiled helper."""
        whole = (call.lineno, call.col_offset), (call.end_lineno, call.end_col_offset)
        heavy = [m.kind for m in self.inside(call) if m[:2] == whole and Kind.HEAVY | Kind.IN_HELPER in m.kind]
        return len(heavy) > (0 if is_eager() else 1) or any(kind & (Kind.LOOP | Kind.SOLVER) for kind in heavy)
