"""Rewrite the syntax for which the front end would use the heap or Python, neither of which a composition has.

    def g(v): ...; g(x)    ->    <g>(<the variables that g reads>, x)
    (f(v) for v in vs)     ->    [f(v) for v in vs]
    (a, *rest)             ->    <tuple>(a, <spread>(rest))

What is between angle brackets is an object in an `ast.Constant`, which the emitter takes like any other constant.
"""

from __future__ import annotations

import ast
import copy
import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nbcompiler.backends.mlir.writer import refusal
from nbcompiler.frontend import scopes
from nbcompiler.frontend.expressions import has_star
from nbcompiler.frontend.unit import Unit


class Intrinsic(enum.Enum):
    SPREAD = enum.auto()
    TUPLE = enum.auto()
    LIST = enum.auto()


@dataclass(frozen=True, eq=False)
class Inner:
    """A function within a function. Its first parameters are the variables that it reads from outside."""

    unit: Unit
    captured: Sequence[str]


def desugar(unit: Unit) -> Unit:
    return _Scope(replace(unit, body=copy.deepcopy(unit.body), definition=None), set(), {}).rewritten()


def _constant(value: Any) -> ast.expr:
    return ast.Constant(value)


class _Scope(ast.NodeTransformer):
    def __init__(self, unit: Unit, outside: set[str], functions: Mapping[str, Inner]) -> None:
        self.unit = unit
        self.own = scopes.written(unit.body) | set(unit.parameters)
        self.visible = outside | self.own
        self.inherited = {name: inner for name, inner in functions.items() if name not in self.own}
        self.functions = dict(self.inherited)
        self.loop_variables: set[str] = set()
        """Those of the comprehensions around the node that is being visited."""

    def rewritten(self) -> Unit:
        return replace(self.unit, body=[self.visit(statement) for statement in self.unit.body])

    def visit(self, node: ast.AST) -> Any:
        return ast.fix_missing_locations(ast.copy_location(super().visit(node), node))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        if not self.can_lift(node):
            return node
        parameters = [parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args)]
        inside = replace(self.unit, name=node.name, parameters=parameters, body=node.body)
        scope = _Scope(inside, self.visible, self.functions)
        unit = scope.rewritten()
        captured = sorted(set().union(*map(scopes.mentioned, unit.body)) & self.visible - scope.own)
        if node.name in captured:
            raise refusal(f"{node.name} is recursive", self.unit.range_of(node))
        self.functions[node.name] = Inner(replace(unit, parameters=[*captured, *parameters]), captured)
        return ast.Pass()

    def can_lift(self, node: ast.FunctionDef) -> bool:
        """Only a function that is bound once, and is only called, can be put in the place of each call."""
        everything = [inner for statement in self.unit.body for inner in ast.walk(statement)]
        callees = [inner.func for inner in everything if isinstance(inner, ast.Call)]
        escapes = any(isinstance(n, ast.Name) and n.id == node.name and n not in callees for n in everything)
        bindings = sum(scopes.bound_by(inner) == node.name for inner in everything) + (
            node.name in self.unit.parameters
        )
        extras = node.decorator_list, node.args.defaults, node.args.kwonlyargs, node.args.vararg, node.args.kwarg
        is_closed = not any(isinstance(n, ast.Nonlocal | ast.Yield | ast.YieldFrom) for n in ast.walk(node))
        return is_closed and bindings == 1 and not escapes and not any(extras)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.func, ast.Name) or not (inner := self.functions.get(name := node.func.id)):
            return node
        nearer = self.loop_variables | (self.own if name in self.inherited else set())
        if hidden := nearer.intersection(inner.captured):
            raise refusal(f"{name}() reads another variable that is named {min(hidden)}", self.unit.range_of(node))
        captured = [ast.Name(variable, ast.Load()) for variable in inner.captured]
        return ast.Call(_constant(inner), [*captured, *node.args], node.keywords)

    def visit_ListComp(self, node: ast.ListComp | ast.DictComp) -> ast.expr:
        first, outer = node.generators[0], self.loop_variables
        first.iter = self.visit(first.iter)  # Python evaluates this one outside the comprehension
        self.loop_variables = outer | scopes.written(loop.target for loop in node.generators)
        self.generic_visit(node)
        self.loop_variables = outer
        return node

    visit_DictComp = visit_ListComp

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        """A list's items are computed sooner, which a pure function cannot tell."""
        return self.visit_ListComp(ast.ListComp(node.elt, node.generators))

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        """The export quotes the line, so the exception need not be built."""
        return ast.Raise(_constant(Exception), None)

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return ast.Assert(self.visit(node.test), None)

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        self.generic_visit(node)
        return ast.Call(_constant(Intrinsic.SPREAD), [node.value], []) if isinstance(node.ctx, ast.Load) else node

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> ast.expr:
        is_spread = isinstance(node.ctx, ast.Load) and has_star(node.elts)
        self.generic_visit(node)
        maker = Intrinsic.TUPLE if isinstance(node, ast.Tuple) else Intrinsic.LIST
        return ast.Call(_constant(maker), node.elts, []) if is_spread else node

    visit_List = visit_Tuple
