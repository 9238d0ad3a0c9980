"""Comprehensions, and generator expressions that a built-in consumes at once, rewritten as the loops that they are.

sum(f(x) for x in xs if p(x))    ->    total = 0
                                       for x in xs:
                                           if p(x):
                                               total = total + f(x)
"""

from __future__ import annotations

import ast
from collections import Counter
from typing import Any, NamedTuple

from nbcompiler.frontend import prelude
from nbcompiler.frontend.scopes import CONSUMERS, Comprehension, consumed_generator, used_up_by


class Recipe(NamedTuple):
    """Statements before the loops, in the innermost one, and after them. Each capitalised name is filled in."""

    before: str
    step: str
    after: str = ""
    stops: bool = False


_EXTREME = "item = ITEM\nif not found or item {} result: result = item\nfound = True"
_COMPENSATED = (
    "result = START; error = imaginary_error = 0.0",
    "result, error, imaginary_error = ADD(result, error, imaginary_error, ITEM)",
    "result = FINISH(result, error, imaginary_error)",
)
RECIPES: dict[object, Recipe] = {
    list: Recipe("result = []", "result.append(ITEM)"),
    set: Recipe("result = CONSUMER()", "result.add(ITEM)"),
    **dict.fromkeys((sorted, Counter), Recipe("result = []", "result.append(ITEM)", "result = CONSUMER(result)")),
    dict: Recipe("result = {}", "key = KEY; result[key] = ITEM"),
    sum: Recipe(*_COMPENSATED) if prelude.SUM_IS_COMPENSATED else Recipe("result = START", "result = result + ITEM"),
    any: Recipe("result = found = False", "if ITEM: result = found = True", stops=True),
    all: Recipe("result = True; found = False", "if not ITEM: result = False; found = True", stops=True),
    min: Recipe("found = False", _EXTREME.format("<"), "if not found: raise CONSUMER(())"),
    max: Recipe("found = False", _EXTREME.format(">"), "if not found: raise CONSUMER(())"),
}
HIDDEN = ("result", "error", "imaginary_error", "found", "item", "key", "first", "start")


def consumer_of(call: ast.Call) -> Any:
    """The built-in that a call would hand its generator expression to, if its name is not rebound."""
    return CONSUMERS[ast.unparse(call.func)] if consumed_generator(call) else None


def can_expand(syntax: Comprehension) -> bool:
    """Not if anything inside could keep one of its variables, or assign one of ours."""
    passing = {inner for node in ast.walk(syntax) for inner in used_up_by(node)} | {syntax}
    targets = (part for loop in syntax.generators for part in ast.walk(loop.target))
    return not any(isinstance(part, ast.Starred | ast.Subscript | ast.Attribute) for part in targets) and not any(
        isinstance(node, ast.NamedExpr) or (isinstance(node, ast.Lambda | ast.GeneratorExp) and node not in passing)
        for node in ast.walk(syntax)
    )


def expand(syntax: Comprehension, consumer: Any, prefix: str) -> list[ast.stmt]:
    """The loops. Our own variables are `HIDDEN`, each after `prefix`; `first` holds the first iterable."""
    recipe = RECIPES[consumer]
    callees: dict[str, Any] = {"ADD": prelude.add_to_sum, "FINISH": prelude.finish_sum, "CONSUMER": consumer}
    parts: dict[str, ast.expr] = {
        "ITEM": syntax.value if isinstance(syntax, ast.DictComp) else syntax.elt,
        "KEY": getattr(syntax, "key", syntax),
        "START": ast.Name(prefix + "start", ast.Load()),
        **{name: ast.Constant(callee) for name, callee in callees.items()},  # to the emitter, any object is a constant
    }

    def filled(text: str) -> list[ast.stmt]:
        tree = ast.parse(text)
        for node in ast.walk(tree):
            ast.copy_location(node, syntax)
        return list(_Filler(parts, prefix).visit(tree).body)

    body = filled(recipe.step)
    for depth, loop in reversed(list(enumerate(syntax.generators))):
        for test in reversed(loop.ifs):
            body = [ast.copy_location(ast.If(test, body, []), test)]
        body += filled("if found: break") if recipe.stops else []
        iterable = loop.iter if depth else ast.copy_location(ast.Name(prefix + "first", ast.Load()), loop.iter)
        body = [ast.copy_location(ast.For(loop.target, iterable, body, []), syntax)]
    return [
        ast.fix_missing_locations(statement) for statement in (*filled(recipe.before), *body, *filled(recipe.after))
    ]


def as_definition(syntax: ast.GeneratorExp) -> ast.FunctionDef:
    """A generator function with no parameters."""
    body: list[ast.stmt] = [ast.copy_location(ast.Expr(ast.Yield(syntax.elt)), syntax.elt)]
    for loop in reversed(syntax.generators):
        for test in reversed(loop.ifs):
            body = [ast.copy_location(ast.If(test, body, []), test)]
        body = [ast.copy_location(ast.For(loop.target, loop.iter, body, []), syntax)]
    definition: Any = ast.parse("def generator(): pass").body[0]
    definition.name, definition.body = "<genexpr>", body
    return ast.fix_missing_locations(ast.copy_location(definition, syntax))  # type: ignore[no-any-return]


class _Filler(ast.NodeTransformer):
    def __init__(self, parts: dict[str, ast.expr], prefix: str) -> None:
        self.parts, self.prefix = parts, prefix

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self.parts.get(node.id) or ast.copy_location(ast.Name(self.prefix + node.id, node.ctx), node)
