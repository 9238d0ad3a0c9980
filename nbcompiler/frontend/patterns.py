"""A `match` statement whose patterns only compare and capture, as a chain of `if` statements.

match op, x:                       $subject = op, x
    case "neg" | "-", y:     ->    if ($subject[0] == "neg" or $subject[0] == "-") and ((y := $subject[1]),): ...
    case _: ...                    else: ...
"""

from __future__ import annotations

import ast

SUBJECT = "$subject"


def is_plain(pattern: ast.pattern, subject: ast.expr) -> bool:
    """Only a tuple display is known to be a sequence."""
    match pattern, subject:
        case ast.MatchAs(inner), _:
            return inner is None or is_plain(inner, subject)
        case ast.MatchOr(options), _:
            return all(is_plain(option, subject) and not _captures(option, subject) for option in options)
        case ast.MatchSequence(parts), ast.Tuple(items):
            has_star = any(isinstance(item, ast.Starred) for item in items)
            return len(parts) == len(items) and not has_star and all(map(is_plain, parts, items))
    return isinstance(pattern, ast.MatchValue | ast.MatchSingleton)


def as_branches(syntax: ast.Match) -> list[ast.stmt]:
    """They read the subject from `SUBJECT`. Names are bound once the whole pattern has matched, before the guard."""
    chain: list[ast.stmt] = []
    for case in reversed(syntax.cases):
        subject = ast.Name(SUBJECT, ast.Load())
        tests, captures = _tests(case.pattern, subject), _captures(case.pattern, subject)
        if tests or case.guard:
            bind: list[ast.expr] = [ast.Tuple(list(captures), ast.Load())] if captures else []
            chain = [ast.If(_all([*tests, *bind, *([case.guard] if case.guard else [])]), case.body, chain)]
        else:
            chain = [*map(ast.Expr, captures), *case.body]
        for statement in chain:
            _locate(statement, case.pattern)
    return chain


def _locate(node: ast.AST, place: ast.pattern) -> None:
    if not hasattr(node, "lineno"):
        for child in ast.iter_child_nodes(ast.copy_location(node, place)):
            _locate(child, place)


def _all(tests: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), tests) if len(tests) > 1 else tests[0] if tests else ast.Constant(True)


def _parts(pattern: ast.pattern, subject: ast.expr) -> list[tuple[ast.pattern, ast.expr]]:
    match pattern:
        case ast.MatchAs(ast.pattern() as inner):
            return [(inner, subject)]
        case ast.MatchSequence(parts):
            return [(part, ast.Subscript(subject, ast.Constant(k), ast.Load())) for k, part in enumerate(parts)]
    return []


def _tests(pattern: ast.pattern, subject: ast.expr) -> list[ast.expr]:
    match pattern:
        case ast.MatchValue(value):
            return [ast.Compare(subject, [ast.Eq()], [value])]
        case ast.MatchSingleton(singleton):
            return [ast.Compare(subject, [ast.Is()], [ast.Constant(singleton)])]
        case ast.MatchOr(options):
            return [ast.BoolOp(ast.Or(), [_all(_tests(option, subject)) for option in options])]
    return [test for part in _parts(pattern, subject) for test in _tests(*part)]


def _captures(pattern: ast.pattern, subject: ast.expr) -> list[ast.expr]:
    inner = [capture for part in _parts(pattern, subject) for capture in _captures(*part)]
    name = pattern.name if isinstance(pattern, ast.MatchAs) else None
    return [*inner, ast.NamedExpr(ast.Name(name, ast.Store()), subject)] if name else inner
