"""Which names a piece of syntax reads, writes and captures."""

from __future__ import annotations

import ast
import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, get_args

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_SCOPES = Function | ast.ClassDef
_IN_OWN_SCOPE = {**dict.fromkeys(get_args(_SCOPES), "body"), ast.comprehension: "target"}
CONSUMERS = {each.__name__: each for each in (sum, min, max, any, all, list, set, sorted, Counter)}


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes, at any depth, that can bind a name in the current scope."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, (ast.Name, ast.Constant)):
            continue
        own_scope = _IN_OWN_SCOPE.get(type(node))
        for name in node._fields:
            if name != own_scope:
                child = getattr(node, name, None)
                if isinstance(child, ast.AST):
                    pending.append(child)
                elif isinstance(child, list):
                    pending += [item for item in child if isinstance(item, ast.AST)]


def bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return node.id
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping():
            return node.rest
    return None


def written(nodes: Iterable[ast.AST]) -> set[str]:
    return {name for node in in_scope(nodes) if (name := bound_by(node))}


def declared(nodes: Iterable[ast.AST], kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for node in in_scope(nodes) if isinstance(node, kind) for name in node.names}


def mentioned(node: ast.AST) -> set[str]:
    """Every name of the current scope that a node may touch, and perhaps a few more."""
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, ast.Nonlocal):
        return set(node.names)
    names = {name for child in ast.iter_child_nodes(node) for name in mentioned(child)}
    if isinstance(node, Function):
        body = node.body if isinstance(node.body, list) else [node.body]
        own = written(body) | {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        outside = mentioned(node.args).union(*map(mentioned, getattr(node, "decorator_list", [])))
        return names - (own - declared(body, ast.Nonlocal)) | outside
    if isinstance(node, Comprehension):
        return names - written(loop.target for loop in node.generators) | mentioned(node.generators[0].iter)
    return names


def consumed_generator(call: ast.AST) -> ast.GeneratorExp | None:
    """The generator expression in `sum(...)` and the like, which is used up before anything else runs."""
    match call:
        case ast.Call(ast.Name("sum"), [ast.GeneratorExp() as generator, _], []):
            return generator
        case ast.Call(ast.Name(name), [ast.GeneratorExp() as generator], []) if name in CONSUMERS:
            return generator
    return None


def used_up_by(call: ast.AST) -> list[ast.expr]:
    """The lambdas and generator expressions that a call of a built-in is done with when it returns."""
    match call:
        case ast.Call(ast.Name(name), arguments, named) if name in (*CONSUMERS, "tuple", "dict", "next"):
            keys = [each.value for each in named if each.arg == "key" and name in ("min", "max", "sorted")]
            return [
                *_lazy_parts(arguments[:1], ast.GeneratorExp),
                *(key for key in keys if isinstance(key, ast.Lambda)),
            ]
        case ast.Call(ast.Attribute(ast.Constant(str()), "join"), arguments):
            return _lazy_parts(arguments, ast.GeneratorExp)
    return []


def _lazy_parts(arguments: list[ast.expr], kinds: Any) -> list[ast.expr]:
    found = [argument for argument in arguments if isinstance(argument, kinds)]
    for argument in arguments:
        match argument:
            case ast.Call(ast.Name("map" | "filter" | "enumerate"), inner):
                found += _lazy_parts(inner, ast.GeneratorExp | ast.Lambda)
    return found


def cache_decorator(definition: ast.FunctionDef) -> tuple[ast.expr, Any] | None:
    """If a function seems to have an unbounded cache: the name in its decorator, and what that name should mean."""
    match definition.decorator_list:
        case [ast.Name("cache") | ast.Attribute(ast.Name(), "cache") as name]:
            return name, functools.cache
        case [ast.Call(ast.Name("lru_cache") | ast.Attribute(ast.Name(), "lru_cache") as name) as call]:
            is_unbounded = ast.unparse(call).endswith(("(None)", "(maxsize=None)"))
            return (name, functools.lru_cache) if is_unbounded else None
    return None


def captured_by_reference(body: list[ast.stmt]) -> set[str]:
    """The names that an inner function shares and that may change once it exists. These live in cells.

    Any other name can be handed to an inner function as a value, and so stays in SSA form.
    """
    shared = {name for top in body for n in ast.walk(top) if isinstance(n, ast.Nonlocal) for name in n.names}
    lazy = (node for node in in_scope(body) if isinstance(node, Comprehension))
    shared |= {name for node in lazy for name in written([node])}  # `:=` in a generator assigns the outer variable
    written_later: set[str] = set()
    for statement in reversed(body):
        itself: set[str] = set()
        if isinstance(statement, ast.FunctionDef) and (not statement.decorator_list or cache_decorator(statement)):
            itself = {statement.name} - written_later  # the name will always mean this very function
        written_later |= written([statement])
        consumed = {inner for node in ast.walk(statement) for inner in used_up_by(node)}
        for node in in_scope([statement]):
            if isinstance(node, Function | ast.ClassDef | ast.GeneratorExp) and node not in consumed:
                shared |= mentioned(node) & written_later - (itself if node is statement else set())
    return shared
