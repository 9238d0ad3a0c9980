"""Syntax that the graph holds whole, as an inner function of the variables that it mentions."""

from __future__ import annotations

import ast
import copy
from collections.abc import Collection
from typing import Any

from nbcompiler.backends.python.unbound import deleted_by
from nbcompiler.frontend.scopes import Function
from nbcompiler.frontend.snippets import BREAK, CONTINUE, NEXT, RETURN, Snippet, ways_out


def can_stand_alone(code: Snippet) -> bool:
    """Whether it is an expression that sets no variable, and that is done with those that it reads when it ends."""
    is_deferred = any(isinstance(node, ast.Lambda | ast.GeneratorExp) for node in ast.walk(code.syntax))
    return isinstance(code.syntax, ast.expr) and not code.results and not (is_deferred and code.values)


def outputs_given(code: Snippet) -> slice:
    """Which of its node's outputs the function returns: how it ended, its value, and the variables that it sets."""
    return slice(1 if isinstance(code.syntax, ast.expr) else 0 if ways_out(code.syntax) else 2, None)


def definition(code: Snippet, name: str, outer: Collection[str], unsure: Collection[str], unbound: str) -> str:
    """`outer` are the cells that are variables of the function around it. The values in `unsure` may be `unbound`."""
    may_lack = {*unsure, *deleted_by(code.syntax)}
    variables = [f"locals().get({each!r}, {unbound})" if each in may_lack else each for each in code.results]

    def leaving(way: int, value: str, is_early: bool = False) -> ast.stmt:
        parts = [str(way), f"({value})", *(["None"] * len(variables) if is_early else variables)]
        return ast.parse(f"return {', '.join(parts[outputs_given(code)])}").body[0]

    lines = [
        *(f"{'nonlocal' if cell in outer else 'global'} {cell}" for cell in code.cells),
        *(f"global {each}" for each in code.global_names),
        *(f"if {each} is {unbound}: del {each}" for each in unsure),
    ]
    body = ast.parse("\n".join(lines)).body
    if isinstance(code.syntax, ast.expr):
        body.append(leaving(NEXT, ast.unparse(code.syntax)))
    else:
        body += [_Leaving(leaving).visit(copy.deepcopy(code.syntax)), leaving(NEXT, "None")]
        body = body if outputs_given(code).start < 2 or variables else body[:-1]
    function: Any = ast.parse(f"def {name}({', '.join(code.values)}): pass").body[0]
    function.body = body
    return ast.unparse(function).replace("\n\n", "\n")


class _Leaving(ast.NodeTransformer):
    """Makes a `return` of each jump out of a statement."""

    def __init__(self, leaving: Any) -> None:
        self.leaving, self.is_in_loop = leaving, False

    def visit(self, node: ast.AST) -> Any:
        match node:
            case _ if isinstance(node, Function | ast.ClassDef):
                return node
            case ast.Return(value):
                return self.leaving(RETURN, ast.unparse(value) if value else "None", is_early=True)
            case ast.Break() | ast.Continue() if not self.is_in_loop:
                return self.leaving(BREAK if isinstance(node, ast.Break) else CONTINUE, "None")
            case ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None):
                return ast.Pass()
            case ast.AnnAssign(target, _, ast.expr() as value):
                return ast.copy_location(ast.Assign([target], value), node)
            case ast.For() | ast.While():
                node.orelse, outer = list(map(self.visit, node.orelse)), self.is_in_loop
                self.is_in_loop = True
                node.body, self.is_in_loop = list(map(self.visit, node.body)), outer
                return node
        return self.generic_visit(node)
