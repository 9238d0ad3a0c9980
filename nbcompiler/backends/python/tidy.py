"""Respells a statement as a person would write it: no needless brackets, `x[1:]` for `x[slice(1, None, None)]`."""

from __future__ import annotations

import ast
from collections.abc import Container
from typing import Any

OPPOSITES: dict[type[ast.cmpop], type[ast.cmpop]] = {ast.Is: ast.IsNot, ast.In: ast.NotIn}


def tidied(text: str, hidden: Container[str]) -> str:
    """A statement, or the header of a suite. The built-ins in `hidden` may mean something else."""
    if text.startswith(("else", "try", "except")):
        return text
    is_header = text.endswith(":")
    tree = _Tidier(hidden).visit(ast.parse(f"{text} pass" if is_header else text))
    return ast.unparse(tree).removesuffix("\n    pass") if is_header else ast.unparse(tree)


class _Tidier(ast.NodeTransformer):
    def __init__(self, hidden: Container[str]) -> None:
        self.hidden = hidden

    def arguments_of(self, builtin: str, syntax: ast.expr) -> list[ast.expr]:
        is_call = isinstance(syntax, ast.Call) and ast.unparse(syntax.func) == builtin and builtin not in self.hidden
        return syntax.args if is_call else []  # type: ignore[attr-defined]

    def as_test(self, syntax: ast.expr) -> ast.expr:
        return next(iter(self.arguments_of("bool", syntax)), syntax)

    def as_index(self, syntax: ast.expr) -> ast.expr:
        if len(parts := self.arguments_of("slice", syntax)) != 3:
            return syntax
        return ast.Slice(*(None if ast.unparse(part) == "None" else part for part in parts))

    def visit_If(self, node: Any) -> Any:
        self.generic_visit(node)
        node.test = self.as_test(node.test)
        return node

    visit_While = visit_If

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            node.operand = test = self.as_test(node.operand)
            if isinstance(test, ast.Compare) and len(test.ops) == 1 and type(test.ops[0]) in OPPOSITES:
                return ast.Compare(test.left, [OPPOSITES[type(test.ops[0])]()], test.comparators)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.slice, ast.Tuple):
            node.slice.elts = list(map(self.as_index, node.slice.elts))
        node.slice = self.as_index(node.slice)
        return node
