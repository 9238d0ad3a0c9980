"""Writes the syntax that is spliced into the user's own, and compiles the result.

Variables of ours begin with `$`, which no user can write. Objects of ours are constants of the code, so the frame has
the user's globals and closure and nothing more.
"""

from __future__ import annotations

import ast
import re
import weakref
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from nbcompiler.dispatch.context import decline
from nbcompiler.tasks.sources import is_users_definition


class Gone:
    """Stands in for a stretch that no longer exists, as in a copy of the code that has outlived its function."""

    enter, prepare = staticmethod(decline), partial

    @staticmethod
    def compiled(function: Any) -> Any:
        return function


class Link:
    """The collector does not look into code objects, so a strong reference from one would keep a cycle alive."""

    __slots__ = ("target",)

    def __init__(self, target: Any) -> None:
        self.target = weakref.ref(target)

    def __reduce__(self) -> tuple[Any, ...]:
        return Link, (Gone,)


class Templates:
    """Parses our text. In it `OUR_x` is the variable `$x`, and a name from `constant` is an object."""

    def __init__(self) -> None:
        self._objects: dict[str, Any] = {}

    def constant(self, value: Any) -> str:
        if is_users_definition(value) or type(value) in (FunctionType, CodeType):
            return self._followed(value)
        return self._own(value)

    def linked(self, owner: Any) -> str:
        return f"({self._followed(owner)} or {self._own(Gone)})"

    def _followed(self, target: Any) -> str:
        return f"(True and {self._own(Link(target))}.target)()"  # as a method call, the slot would be looked up slowly

    def _own(self, value: Any) -> str:
        self._objects[name := f"OUR_constant_{len(self._objects)}"] = value
        return name

    def statements(self, text: str, at: ast.stmt | ast.expr, **blocks: Any) -> list[ast.stmt]:
        """Each of `blocks` takes the place of a name: statements where that stands alone, or else an expression."""
        tree = ast.parse(text)
        for node in ast.walk(tree):
            if "lineno" in node._attributes:
                vars(node).update(lineno=at.lineno, end_lineno=at.lineno, col_offset=at.col_offset)
                vars(node)["end_col_offset"] = at.end_col_offset if at.end_lineno == at.lineno else at.col_offset
        return list(_Filler(self._objects, blocks).visit(tree).body)

    def expression(self, text: str, at: ast.expr, **parts: ast.expr) -> ast.expr:
        (statement,) = self.statements(f"({text})", at, **parts)
        assert isinstance(statement, ast.Expr)
        return statement.value

    def with_objects(self, code: CodeType) -> CodeType:
        def filled(value: Any) -> Any:
            if isinstance(value, CodeType):
                return self.with_objects(value)
            return self._objects.get(value[1:], value) if type(value) is str and value.startswith("\0") else value

        return code.replace(co_consts=tuple(map(filled, code.co_consts)))


class _Filler(ast.NodeTransformer):
    def __init__(self, objects: dict[str, Any], blocks: dict[str, Any]) -> None:
        self.objects, self.blocks = objects, {f"OUR_{name}": block for name, block in blocks.items()}

    def visit_Expr(self, node: ast.Expr) -> Any:
        block = self.blocks.get(getattr(node.value, "id", ""))
        return block if isinstance(block, list) else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.objects:  # the compiler would fold a bare constant, and warn of a call of one
            parts = ast.Constant(True), ast.Constant("\0" + node.id), ast.Constant(None)
            return ast.copy_location(ast.IfExp(*(ast.copy_location(part, node) for part in parts)), node)
        return self.blocks.get(node.id) or ast.copy_location(ast.Name(re.sub("^OUR_", "$", node.id), node.ctx), node)
