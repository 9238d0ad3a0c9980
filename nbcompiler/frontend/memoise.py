"""What `functools.cache` does, written into the function that it wraps.

@cache                           def f(a, b):
def f(a, b):              ->         key = (a, b)
    return g(a, b)                   if key in table: return table[key]
                                     result = table[key] = g(a, b); return result
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Container, Sequence
from typing import Any

from nbcompiler.frontend import scopes
from nbcompiler.ops.values.caches import HITS, MISSES, TABLE

KEY, RESULT = "cache_key", "cached_result"
OWN_NAMES = frozenset({TABLE, HITS, MISSES, KEY, RESULT, "type", "int", "str"})


def memoised(definition: ast.FunctionDef, shadowed: Container[str], counts: bool) -> ast.FunctionDef | None:
    """None if the function has a name that the new lines need, or returns through a handler."""
    names = [parameter.arg for parameter in (*definition.args.posonlyargs, *definition.args.args)]
    handlers = [node for node in scopes.in_scope(definition.body) if isinstance(node, ast.Try | ast.With)]
    is_taken = OWN_NAMES & {*names, *scopes.written(definition.body)} or any(name in shadowed for name in OWN_NAMES)
    if is_taken or any(isinstance(node, ast.Return) for node in scopes.in_scope(handlers)):
        return None
    key = f"({''.join(f'{name}, ' for name in names)})"
    if len(names) == 1:  # so `f(1)` and `f(1.0)` are kept apart, as they are by the real one
        key = f"{names[0]} if type({names[0]}) is int or type({names[0]}) is str else {key}"
    hit, miss = (f"global {name}; {name} += 1" if counts else "pass" for name in (HITS, MISSES))
    start = _parsed(f"{KEY} = {key}\nif {KEY} in {TABLE}: {hit}; return {TABLE}[{KEY}]\n{miss}", definition.body[0])
    rewritten = copy.deepcopy(definition)
    rewritten.body.append(ast.copy_location(ast.Return(), definition.body[-1]))
    _Returns().generic_visit(rewritten)
    rewritten.body[:0], rewritten.decorator_list = start, []
    return rewritten


def _parsed(text: str, place: ast.stmt) -> list[Any]:
    for node in ast.walk(tree := ast.parse(text)):
        ast.copy_location(node, place)
    return tree.body


class _Returns(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.Return):
            return node if isinstance(node, scopes.Function | ast.ClassDef) else self.generic_visit(node)
        store, give = _parsed(f"{RESULT} = {TABLE}[{KEY}] = None; return {RESULT}", node)
        store.value = node.value or store.value
        return [store, give]


def is_only_called(definition: ast.FunctionDef, body: Sequence[ast.stmt]) -> bool:
    """Whether each mention of an inner function is a call with all its arguments, by position."""
    nodes, parameters = [node for statement in body for node in ast.walk(statement)], definition.args
    whole = (n for n in nodes if isinstance(n, ast.Call) and len(n.args) == len(parameters.args) and not n.keywords)
    callees = {call.func for call in whole if not any(isinstance(argument, ast.Starred) for argument in call.args)}
    is_plain = not (parameters.posonlyargs or parameters.vararg or parameters.kwonlyargs or parameters.kwarg)
    return is_plain and all(node in callees for node in nodes if getattr(node, "id", None) == definition.name)
