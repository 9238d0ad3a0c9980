"""Rewrite the syntax for which the front end would use the heap or Python, neither of which a composition has.

    (f(v) for v in vs)     ->    [f(v) for v in vs]
    (a, *rest)             ->    <tuple>(a, <spread>(rest))

What is between angle brackets is an object in an `ast.Constant`, which the emitter takes like any other constant.
"""

from __future__ import annotations

import ast
import copy
import enum
from dataclasses import replace
from typing import Any

from nbcompiler.frontend.expressions import has_star
from nbcompiler.frontend.unit import Unit


class Intrinsic(enum.Enum):
    SPREAD = enum.auto()
    TUPLE = enum.auto()
    LIST = enum.auto()


def desugar(unit: Unit) -> Unit:
    return replace(
        unit, body=[_Desugarer().visit(copy.deepcopy(statement)) for statement in unit.body], definition=None
    )


def _constant(value: Any) -> ast.expr:
    return ast.Constant(value)


class _Desugarer(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        """An inner function is desugared when it is inlined."""
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            return node
        return ast.fix_missing_locations(ast.copy_location(super().visit(node), node))

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        """A list's items are computed sooner, which a pure function cannot tell."""
        return self.generic_visit(ast.ListComp(node.elt, node.generators))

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
