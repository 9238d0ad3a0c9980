"""Rewrite the syntax that needs a heap or Python, so that all of a composite's body is plain calls and loops.

    [f(v) for v in vs]     ->    <inner>(vs), where <inner> appends in a loop
    def g(v): ...; g(x)    ->    <inner>(<the variables that g reads>, x)
    (a, *rest)             ->    <tuple>(a, <spread>(rest))
    first, *rest = x       ->    first = x[0]; rest = list(x[1:])
    {k: v}                 ->    dict(((k, v),))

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
from nbcompiler.frontend.unit import Unit

ITEMS, ITERABLE = "$items", "$iterable"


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


def _call(callee: Any, *arguments: ast.expr) -> ast.Call:
    return ast.Call(_constant(callee), list(arguments), [])


def _read(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _has_star(target: ast.expr) -> bool:
    return isinstance(target, ast.Starred) or any(map(_has_star, getattr(target, "elts", [])))


class _Scope(ast.NodeTransformer):
    def __init__(self, unit: Unit, outside: set[str], functions: Mapping[str, Inner]) -> None:
        self.unit = unit
        self.own = scopes.written(unit.body) | set(unit.parameters)
        self.visible = outside | self.own
        self.inherited = {name: inner for name, inner in functions.items() if name not in self.own}
        self.functions = dict(self.inherited)
        self.temporaries = 0

    def rewritten(self) -> Unit:
        module = ast.Module(list(self.unit.body), [])
        return replace(self.unit, body=ast.fix_missing_locations(self.generic_visit(module)).body)  # type: ignore[attr-defined]

    def visit(self, node: ast.AST) -> Any:
        result = super().visit(node)
        for new in result if isinstance(result, list) else [result]:
            ast.fix_missing_locations(ast.copy_location(new, node))
        return result

    def inner(self, name: str, parameters: list[str], body: list[ast.stmt]) -> Inner:
        scope = _Scope(replace(self.unit, name=name, parameters=parameters, body=body), self.visible, self.functions)
        unit = scope.rewritten()
        captured = sorted(set().union(*map(scopes.mentioned, unit.body)) & self.visible - scope.own)
        return Inner(replace(unit, parameters=[*captured, *parameters]), captured)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        """Only a function that is bound once, and is only called, can be put in the place of each call."""
        everything = [inner for statement in self.unit.body for inner in ast.walk(statement)]
        callees = [inner.func for inner in everything if isinstance(inner, ast.Call)]
        escapes = any(isinstance(n, ast.Name) and n.id == node.name and n not in callees for n in everything)
        is_rebound = sum(scopes.bound_by(inner) == node.name for inner in everything) > 1
        is_plain = not (
            node.decorator_list or node.args.defaults or node.args.kwonlyargs or node.args.vararg or node.args.kwarg
        )
        is_closed = not any(isinstance(n, ast.Nonlocal | ast.Yield | ast.YieldFrom) for n in ast.walk(node))
        if escapes or is_rebound or not is_plain or not is_closed or node.name in self.unit.parameters:
            return node
        parameters = [parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args)]
        self.functions[node.name] = self.inner(node.name, parameters, node.body)
        if node.name in self.functions[node.name].captured:
            raise refusal(f"{node.name} is recursive", self.unit.range_of(node))
        return ast.Pass()

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and (inner := self.functions.get(name := node.func.id)):
            if name in self.inherited and (hidden := self.own.intersection(inner.captured)):
                raise refusal(f"{name}() reads another variable that is named {min(hidden)}", self.unit.range_of(node))
            return ast.Call(_constant(inner), [*map(_read, inner.captured), *node.args], node.keywords)
        return node

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        """A generator becomes a list too. Its items are computed sooner, which a pure function cannot tell."""
        if any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node)):
            return node
        step: ast.stmt = ast.Expr(ast.Call(ast.Attribute(_read(ITEMS), "append", ast.Load()), [node.elt], []))
        for loop in reversed(node.generators):
            for test in reversed(loop.ifs):
                step = ast.If(test, [step], [])
            step = ast.For(loop.target, _read(ITERABLE) if loop is node.generators[0] else loop.iter, [step], [])
        body = [ast.Assign([ast.Name(ITEMS, ast.Store())], ast.List([], ast.Load())), step, ast.Return(_read(ITEMS))]
        located = [ast.fix_missing_locations(ast.copy_location(statement, node)) for statement in body]
        inner = self.inner(self.unit.name, [ITERABLE], located)
        return _call(inner, *map(_read, inner.captured), self.visit(node.generators[0].iter))

    visit_GeneratorExp = visit_ListComp

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        """The export quotes the line, so the exception need not be built."""
        return ast.Raise(_constant(Exception), None)

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return ast.Assert(self.visit(node.test), None)

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        return _call(Intrinsic.SPREAD, self.visit(node.value)) if isinstance(node.ctx, ast.Load) else node

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> ast.expr:
        is_spread = isinstance(node.ctx, ast.Load) and any(isinstance(item, ast.Starred) for item in node.elts)
        self.generic_visit(node)
        return (
            _call(Intrinsic.TUPLE if isinstance(node, ast.Tuple) else Intrinsic.LIST, *node.elts) if is_spread else node
        )

    visit_List = visit_Tuple

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        if None in node.keys:
            return node
        self.generic_visit(node)
        pairs: list[ast.expr] = [
            ast.Tuple([key, value], ast.Load()) for key, value in zip(node.keys, node.values) if key
        ]
        return _call(dict, ast.Tuple(pairs, ast.Load()))

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        self.generic_visit(node)
        return self.assignments(node.targets[0], node.value) if len(node.targets) == 1 else [node]

    def assignments(self, target: ast.expr, value: ast.expr) -> list[ast.stmt]:
        if not isinstance(target, ast.Tuple | ast.List) or not _has_star(target):
            return [ast.Assign([target], value)]
        self.temporaries += 1
        whole, count = f"$whole{self.temporaries}", len(target.elts)
        star = next((k for k, part in enumerate(target.elts) if isinstance(part, ast.Starred)), count)
        steps: list[ast.stmt] = [ast.Assign([ast.Name(whole, ast.Store())], value)]
        for k, part in enumerate(target.elts):
            if isinstance(part, ast.Starred):
                rest = ast.Slice(_constant(k), _constant(k + 1 - count or None))
                steps += self.assignments(part.value, _call(list, ast.Subscript(_read(whole), rest, ast.Load())))
            else:
                place = _constant(k if k < star else k - count)
                steps += self.assignments(part, ast.Subscript(_read(whole), place, ast.Load()))
        return steps
