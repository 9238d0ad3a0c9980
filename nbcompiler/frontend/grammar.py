"""The syntax that the front end was written for, which is Python 3.14's.

A later Python may add a kind of node, add a field to an old kind, or allow an old kind in a new place. Any of these
could change what the code around it means, so a function that has one runs as Python.
"""

# ruff: noqa: SIM905  (the names read better as text than as a list of strings)

from __future__ import annotations

import ast

KINDS = frozenset(
    """
    FunctionDef AsyncFunctionDef ClassDef Return Delete Assign TypeAlias AugAssign AnnAssign For AsyncFor While If With
    AsyncWith Match Raise Try TryStar Assert Import ImportFrom Global Nonlocal Expr Pass Break Continue
    BoolOp NamedExpr BinOp UnaryOp Lambda IfExp Dict Set ListComp SetComp DictComp GeneratorExp Await Yield YieldFrom
    Compare Call FormattedValue Interpolation JoinedStr TemplateStr Constant Attribute Subscript Starred Name List Tuple
    Slice Load Store Del And Or Add Sub Mult MatMult Div Mod Pow LShift RShift BitOr BitXor BitAnd FloorDiv Invert Not
    UAdd USub Eq NotEq Lt LtE Gt GtE Is IsNot In NotIn comprehension ExceptHandler arguments arg keyword alias withitem
    match_case MatchValue MatchSingleton MatchSequence MatchMapping MatchClass MatchStar MatchAs MatchOr TypeVar
    ParamSpec TypeVarTuple
    """.split()
)
FIELDS = frozenset(
    """
    annotation arg args asname attr bases body bound cases cause cls comparators context_expr conversion ctx
    decorator_list default_value defaults elt elts exc finalbody format_spec func generators guard handlers id ifs
    is_async items iter key keys keywords kind kw_defaults kwarg kwd_attrs kwd_patterns kwonlyargs left level lower
    module msg name names op operand ops optional_vars orelse pattern patterns posonlyargs rest returns right simple
    slice step str subject target targets test type type_comment type_params upper value values vararg
    """.split()
)
UNPACKING = ast.Call | ast.ClassDef | ast.List | ast.Tuple | ast.Set | ast.arg
"""What may hold a starred expression."""


def is_known(node: ast.AST) -> bool:
    """Of the node itself, and not of those below it."""
    if type(node).__name__ not in KINDS or any(value for field, value in ast.iter_fields(node) if field not in FIELDS):
        return False
    if isinstance(node, ast.DictComp) and not node.value:  # `{**each for each in dicts}`
        return False
    return isinstance(node, UNPACKING) or not any(isinstance(part, ast.Starred) for part in ast.iter_child_nodes(node))
