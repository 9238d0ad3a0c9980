"""Liveness and definite assignment on a function's syntax: which variables cross into a stretch, and which come out."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nbcompiler.frontend import scopes
from nbcompiler.frontend.unit import Unit

Names = frozenset[str]
NONE: Names = frozenset()


class Interface(NamedTuple):
    """The variables of a stretch."""

    unsure: list[str]
    """Read, and perhaps unbound."""
    cells: list[str]
    """Shared by reference: with an inner function, or with a handler that may need them after any assignment."""
    inputs: list[str]
    outputs: list[str]


class _Exits(NamedTuple):
    """What is live after a `break`, a `continue` and an exception."""

    broken: Names = NONE
    continued: Names = NONE
    raised: Names = NONE


def _read(syntax: ast.AST | None) -> Names:
    if syntax is None:
        return NONE
    names = {node.id for node in ast.walk(syntax) if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)}
    names |= {n.target.id for n in ast.walk(syntax) if isinstance(n, ast.AugAssign) and isinstance(n.target, ast.Name)}
    return frozenset(names & scopes.mentioned(syntax))


def _surely_assigned(statement: ast.stmt) -> Names:
    match statement:
        case ast.Assign(targets):
            return _targets(targets)
        case ast.AnnAssign(target, value=value) if value:
            return _targets([target])
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return frozenset([name])
    return NONE


def _targets(targets: Iterable[ast.expr | None]) -> Names:
    names = set()
    for target in targets:
        if isinstance(target, ast.Name):
            names.add(target.id)
        elif isinstance(target, ast.Tuple | ast.List):
            names |= _targets(target.elts)
    return frozenset(names)


def blocks_of(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The lists of statements directly inside one, in the same scope."""
    if isinstance(statement, scopes.Function | ast.ClassDef):
        return []
    clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    own = [getattr(statement, part, []) for part in ("body", "orelse", "finalbody")]
    return [block for block in (*own, *(clause.body for clause in clauses)) if block]


class Variables:
    def __init__(self, unit: Unit) -> None:
        body, nodes = unit.body, list(scopes.in_scope(unit.body))
        self.declared_global = scopes.declared(body, ast.Global)
        self.parameters = frozenset(unit.parameters)
        assigned = scopes.written(body) - self.declared_global - set(unit.cells)
        self.locals = NONE if unit.is_top_level else self.parameters | assigned

        consumed = {inner for node in nodes for inner in scopes.used_up_by(node)}
        inner = [
            n for n in nodes if isinstance(n, scopes.Function | ast.ClassDef | ast.GeneratorExp) and n not in consumed
        ]
        self.shared = self.locals & {name for node in inner for name in scopes.mentioned(node)}
        self.rebound = self.shared & {
            n for i in inner for d in ast.walk(i) if isinstance(d, ast.Nonlocal) for n in d.names
        }
        self.rebound |= self.shared & scopes.written(node for node in inner if isinstance(node, ast.GeneratorExp))
        # pandas, numexpr and patsy look in their caller's frame for the names that a string mentions.
        texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
        docstring = (
            ast.get_docstring(unit.definition, clean=False) if isinstance(unit.definition, ast.FunctionDef) else ""
        )
        self.quoted = self.locals & {word for text in texts if text != docstring for word in re.findall(r"\w+", text)}
        unbound = (n for n in nodes if isinstance(n, ast.ExceptHandler) or isinstance(getattr(n, "ctx", None), ast.Del))
        self.deleted = {scopes.bound_by(node) for node in unbound}

        self.live_after: dict[ast.stmt, Names] = {}
        self.live_on_error: dict[ast.stmt, Names] = {}
        self.bound_before: dict[ast.stmt, Names] = {}
        self._live_before(body, NONE, _Exits(), is_recording=True)
        self._bind(body, self.parameters)

    def interface(self, statements: Sequence[ast.stmt], may_hold_objects: Names) -> Interface:
        """Assigning a variable that may hold an object lets that object go, so the frame must see it."""
        first, written = statements[0], scopes.written(statements) & self.locals
        read = self._live_before(statements, NONE, _Exits(), is_recording=False) & self.locals
        is_atomic = len(statements) == 1 and not blocks_of(first)
        cells = written & (self.shared | (NONE if is_atomic else self.live_on_error[first]))
        cells |= self.rebound & {name for statement in statements for name in scopes.mentioned(statement)}
        outputs = written & (self.live_after[statements[-1]] | self.quoted | may_hold_objects)
        bound = self.bound_before[first] - self.deleted
        return Interface(
            *(sorted(names) for names in (read - bound - cells, cells, read & bound - cells, outputs - cells))
        )

    def _live_before(self, block: Sequence[ast.stmt], live: Names, exits: _Exits, is_recording: bool) -> Names:
        for statement in reversed(block):
            if is_recording:
                self.live_after[statement], self.live_on_error[statement] = live | exits.raised, exits.raised
            live = self._through(statement, live, exits, is_recording) | exits.raised
        return live

    def _through(self, statement: ast.stmt, live: Names, exits: _Exits, is_recording: bool) -> Names:
        def before(block: Sequence[ast.stmt], live: Names, exits: _Exits = exits, record: bool = is_recording) -> Names:
            return self._live_before(block, live, exits, record)

        match statement:
            case ast.Break():
                return exits.broken
            case ast.Continue():
                return exits.continued
            case ast.Return() | ast.Raise():
                return _read(statement)
            case ast.If(test, body, orelse):
                return _read(test) | before(body, live) | before(orelse, live)
            case ast.For() | ast.While():
                target = getattr(statement, "target", None)
                head = before(statement.orelse, live) | _read(target) | _read(getattr(statement, "test", None))
                # What a later iteration reads first is what the first one does, so one pass finds it.
                head |= before(statement.body, NONE, _Exits(live, NONE, exits.raised), False) - _targets([target])
                if is_recording:
                    before(statement.body, head, _Exits(live, head, exits.raised))
                return head | _read(getattr(statement, "iter", None))
            case ast.With(items, body):  # the manager may swallow an exception, and the program then goes on
                inside = before(body, live, exits._replace(raised=exits.raised | live))
                return inside.union(*(_read(item.context_expr) | _read(item.optional_vars) for item in items))
            case _ if blocks_of(statement):
                anywhere = live | _read(statement) | exits.broken | exits.continued
                for block in blocks_of(statement):
                    before(block, anywhere, _Exits(anywhere, anywhere, anywhere | exits.raised))
                return anywhere
        return _read(statement) | (live - _surely_assigned(statement))

    def _bind(self, block: Sequence[ast.stmt], bound: Names) -> Names:
        for statement in block:
            self.bound_before[statement] = bound
            targets = [getattr(statement, "target", None)] if isinstance(statement, ast.For) else []
            targets += [item.optional_vars for item in getattr(statement, "items", ())]
            blocks = blocks_of(statement)
            ends = [self._bind(inner, bound | _targets(targets if inner is blocks[0] else ())) for inner in blocks]
            is_either_way = isinstance(statement, ast.If) and len(ends) == 2
            bound = ends[0] & ends[1] if is_either_way else bound | _surely_assigned(statement)
        return bound
