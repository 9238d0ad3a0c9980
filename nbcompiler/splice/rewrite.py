"""Splice the calls of a plan's stretches into a copy of the user's statements.

y = np.exp(-x)           $given = stretch.enter(x)
z = y * y          ->    if $given is None:
                             y = np.exp(-x)
                             z = y * y
                         else:
                             z = $given[0][1]
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from nbcompiler.dispatch.context import Context
from nbcompiler.dispatch.screens import Screen, may_fail, screen_text
from nbcompiler.dispatch.solvers.calls import Site
from nbcompiler.dispatch.solvers.targets import Adapters
from nbcompiler.frontend import scopes, snippets
from nbcompiler.frontend.unit import Unit
from nbcompiler.ir.graph import Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ops.values.variables import CellVariable, Variable
from nbcompiler.passes.regions.size_bounds import MAY_FAIL
from nbcompiler.runtime.tracebacks import tidy
from nbcompiler.splice.plan import Plan
from nbcompiler.splice.stretch import Stretch, screens_of
from nbcompiler.splice.syntax import Templates
from nbcompiler.splice.variables import Variables

MOST_HELPERS = 32
REPEATING = ast.For | ast.While | ast.Lambda | scopes.Comprehension


class Splicer:
    """Keeps the stretches of one unit, whichever plans they are part of."""

    def __init__(
        self,
        unit: Unit,
        context: Context,
        on_change: Callable[[], None],
        compile_helper: Callable[[FunctionType], FunctionType],
    ) -> None:
        self.unit, self.context, self.on_change, self.compile_helper = unit, context, on_change, compile_helper
        self.variables = Variables(unit)
        self.stretches: dict[Hashable, Stretch] = {}
        self.helpers: dict[FunctionType, tuple[Any, FunctionType]] = {}
        self.adapters, self.sites = Adapters(context), dict[ast.Call, Site]()

    def stretch(self, key: Hashable, body: list[ast.stmt], parameters: list[str], **fields: Any) -> Stretch:
        if key not in self.stretches:
            declared = sorted(self.variables.declared_global)
            body = [ast.copy_location(ast.Global(declared), body[0]), *body] if declared else body
            unit = replace(self.unit, parameters=parameters, body=body, definition=None, **fields)
            self.stretches[key] = Stretch(unit, self.context, self.on_change)
        return self.stretches[key]

    def site(self, call: ast.Call) -> Site:
        """For a call of one of SciPy's solvers."""
        loops = (node for node in scopes.in_scope(self.unit.body) if isinstance(node, REPEATING))
        is_repeated = not self.unit.is_top_level or any(call in ast.walk(loop) for loop in loops)
        handed = ast.walk(call.args[0]) if call.args and isinstance(call.args[0], ast.Lambda) else ()
        callees = [node.func for node in handed if isinstance(node, ast.Call)]
        # Only a lambda that calls no helper stays the same code, since a function with a name may be defined again.
        is_fixed = bool(handed) and not any(isinstance(callee, ast.Name) for callee in callees)
        site = Site(self.adapters, self.compiled, is_repeated, self.on_change if is_fixed else None)
        return self.sites.setdefault(call, site)

    def try_again(self) -> None:
        """Other types may reach the stretches that were in vain."""
        self.stretches = {key: stretch for key, stretch in self.stretches.items() if not stretch.is_in_vain}
        for site in self.sites.values():
            site.refused.clear()

    def compiled(self, callee: Any) -> Any:
        """What to call in place of a helper from a plain cell, which may have loops worth compiling."""
        if type(callee) is MethodType:
            return MethodType(self.compiled(callee.__func__), callee.__self__)
        if type(callee) is not FunctionType or "<" in callee.__qualname__:
            return callee
        state = callee.__code__, id(callee.__defaults__), id(callee.__kwdefaults__)
        if self.helpers.get(callee, [None])[0] != state:
            if len(self.helpers) >= MOST_HELPERS:
                return callee
            self.helpers[callee] = state, self.compile_helper(callee)
        return self.helpers[callee][1]

    def spliced(self, plan: Plan, templates: Templates) -> list[ast.stmt]:
        return _Rewriter(self, plan, templates).block(self.unit.body)

    def test(self, screens: Sequence[tuple[Screen, dict[Value, str]]], templates: Templates) -> tuple[str, bool]:
        """An expression that holds if any screen does, and whether it may raise."""

        def spell(names: dict[Value, str], root: Value | Variable) -> str:
            if isinstance(root, Value):
                return names[root]
            return root.name if self._is_visible(root) else f"{templates.linked(root)}.get()"

        tests = [screen_text(screen, partial(spell, names), templates.constant) for screen, names in screens]
        return " or ".join(f"({test})" for test in tests) or "False", any(may_fail(screen) for screen, _ in screens)

    def _is_visible(self, root: Variable) -> bool:
        """Whether the unit's own code means this variable by its name."""
        if isinstance(root, CellVariable):
            return self.unit.cells.get(root.name) is root.cell
        is_hidden = root.name in self.variables.locals or root.name in self.unit.cells
        return type(root) is Variable and root.namespace is self.unit.namespace and not is_hidden


def assignment_of_test(test: str, may_raise: bool, templates: Templates) -> str:
    """Sets `$holds`."""
    if not may_raise:
        return f"OUR_holds = {test}\n"
    return f"try:\n OUR_holds = {test}\nexcept {templates.constant(MAY_FAIL)}:\n OUR_holds = False\n"


def tidying(templates: Templates) -> str:
    """The clauses of a `try` around a call of ours. A bare `raise` adds no entry to the traceback."""
    deep, anything = templates.constant(RecursionError), templates.constant(BaseException)
    return f"except {deep}:\n raise\nexcept {anything}:\n {templates.constant(tidy)}()\n raise\n"


class _Rewriter:
    def __init__(self, splicer: Splicer, plan: Plan, templates: Templates) -> None:
        self.splicer, self.plan, self.templates = splicer, plan, templates
        self.variables, self.is_top_level = splicer.variables, splicer.unit.is_top_level
        self.has_spliced = False

    def block(self, statements: Sequence[ast.stmt], outer: Sequence[tuple[ast.stmt, ...]] = ()) -> list[ast.stmt]:
        result, position = list[ast.stmt](), 0
        while position < len(statements):
            run = next((r for r in self.plan.runs if r[0] is statements[position] and r not in outer), None)
            result += self.run(run, self.block(run, [*outer, run])) if run else self.statement(statements[position])
            position += len(run) if run else 1
        return result

    def statement(self, statement: ast.stmt) -> list[ast.stmt]:
        if isinstance(statement, ast.Global | ast.Nonlocal) and not self.is_top_level:  # they come first of all
            return [ast.copy_location(ast.Pass(), statement)]
        outer, self.has_spliced = self.has_spliced, False
        copied, has_spliced = self.copy(statement, statement, []), self.has_spliced
        self.has_spliced = outer
        if self.is_top_level or not has_spliced:
            return [copied]
        return self.templates.statements(f"try:\n OUR_body\n{tidying(self.templates)}", statement, body=[copied])

    def copy(self, syntax: Any, statement: ast.stmt, hidden: list[str]) -> Any:
        """`hidden` are the variables of the comprehensions around some syntax."""
        if isinstance(syntax, list):
            if syntax and isinstance(syntax[0], ast.stmt):
                return self.block(syntax)
            return [self.copy(item, statement, hidden) for item in syntax]
        has_solver = isinstance(syntax, ast.Lambda) and any(node in self.plan.solvers for node in ast.walk(syntax))
        if not isinstance(syntax, ast.AST) or (isinstance(syntax, scopes.Function | ast.ClassDef) and not has_solver):
            return syntax
        copied: Any = copy.copy(syntax)
        inner = hidden
        if isinstance(syntax, scopes.Comprehension):
            inner = [*hidden, *sorted(scopes.written(loop.target for loop in syntax.generators))]
        for name, child in ast.iter_fields(syntax):
            setattr(copied, name, self.copy(child, statement, inner))
        if isinstance(syntax, scopes.Comprehension):
            copied.generators[0].iter = self.copy(syntax.generators[0].iter, statement, hidden)
        if syntax in self.plan.callees:
            text = f"{self.templates.linked(self.splicer)}.compiled(OUR_callee)"
            copied.func = self.templates.expression(text, syntax.func, callee=copied.func)
        if syntax in self.plan.solvers and not self.splicer.site(syntax).is_in_vain:
            site = self.templates.linked(self.splicer.site(syntax))
            copied.args, self.has_spliced = [copied.func, *copied.args], True
            copied.func = self.templates.expression(f"{site}.prepare", syntax.func)
            copied = ast.copy_location(ast.Call(copied, [], []), syntax)
        return self.expression(syntax, copied, statement, hidden) if syntax in self.plan.expressions else copied

    def expression(self, syntax: ast.expr, plain: ast.expr, statement: ast.stmt, hidden: list[str]) -> ast.expr:
        names = sorted(scopes.mentioned(syntax) & {*self.variables.locals, *hidden})
        sure = (self.variables.bound_before[statement] - self.variables.deleted - self.variables.rebound) | set(hidden)
        if not sure.issuperset(names):
            return plain
        body: list[ast.stmt] = [ast.copy_location(ast.Return(syntax), syntax)]
        stretch = self.splicer.stretch(syntax, body, names, is_top_level=False)
        if stretch.is_in_vain:
            return plain
        safe = [pair for pair in screens_of(stretch.dispatcher, names) if not may_fail(pair[0])]
        test, _ = self.splicer.test(safe, self.templates)
        call = f"{self.templates.linked(stretch)}.enter({', '.join(names)})"
        self.has_spliced = True
        return self.templates.expression(f"((not ({test}) and {call}) or (OUR_plain,))[0]", syntax, plain=plain)

    def run(self, run: tuple[ast.stmt, ...], plain: list[ast.stmt]) -> list[ast.stmt]:
        templates = self.templates
        if self.is_top_level:  # its variables are globals, so nothing is passed
            call = f"{templates.linked(self.splicer.stretch(run, list(run), []))}.enter()"
            return templates.statements(f"if {call} is None:\n OUR_plain", run[0], plain=plain)

        unsure, cells, inputs, outputs = self.variables.interface(run, self.plan.objects)
        fields = {"captured_values": unsure, "captured_cells": cells, "results": outputs}
        stretch = self.splicer.stretch((run, *outputs), list(run), inputs, **fields)
        if stretch.is_in_vain:
            return plain
        unbound, held = templates.constant(UNBOUND), [f"OUR_held{k}" for k in range(len(unsure))]
        text = "".join(
            f"try:\n {own} = {name}\nexcept {templates.constant(NameError)}:\n {own} = {unbound}\n"
            for own, name in zip(held, unsure)
        )
        of_cells = [f"(lambda: {name}).__closure__[0]" for name in cells]
        test, may_raise = self.splicer.test(screens_of(stretch.dispatcher, [*held, *of_cells, *inputs]), templates)
        if may_raise:
            text, test, held = text + assignment_of_test(test, True, templates), "OUR_holds", [*held, "OUR_holds"]
        arguments = ", ".join([*held[: len(unsure)], *of_cells, *inputs])
        text += f"try:\n OUR_given = None if {test} else {templates.linked(stretch)}.enter({arguments})\n"
        text += tidying(templates) + "".join(f"del {name}\n" for name in held)
        text += "if OUR_given is None:\n del OUR_given\n OUR_plain\nelse:\n OUR_given = OUR_given[0]\n"
        if any(snippets.RETURN in snippets.ways_out(statement) for statement in run):
            text += f" if OUR_given[0] is not {unbound}: return OUR_given[0]\n"
        for slot, name in enumerate(outputs, 1):  # `unbound` stands for a variable that was not assigned
            text += f" if OUR_given[{slot}] is not {unbound}: {name} = OUR_given[{slot}]\n"
        return templates.statements(text + " del OUR_given", run[0], plain=plain)
