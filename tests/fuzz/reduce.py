"""Cuts a failing program down. This edits its syntax, which takes far fewer compilations than shrinking its draws."""

import ast
import copy

from tests.fuzz.programs import Program
from tests.oracle import PRELUDE, plain


def reduced(program, judge):
    """A smaller program, with one call, in which `judge` finds a fault at the same place."""
    fault, tree = judge(program), ast.parse(program.source)

    def as_program(tree):
        return Program(ast.unparse(tree) + "\n", (fault.call,))

    def still_fails(tree):
        try:
            compile(as_program(tree).source, "<candidate>", "exec")
        except SyntaxError:
            return False
        try:
            plain(PRELUDE + ast.unparse(tree))["f"]
        except Exception:  # the cut has broken the definitions
            return False
        return judge(as_program(tree)) == fault

    for kind in (ast.stmt, ast.expr, ast.stmt):
        number = 0
        while number < len(edits := list(_edits(candidate := copy.deepcopy(tree), kind))):
            _apply(*edits[number])
            if still_fails(candidate):
                tree = candidate
            else:
                number += 1
    return as_program(tree)


def _edits(parent, kind):
    """Each node of a kind, with its parent and something simpler to put in its place. Loops stay finite."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(parent, ast.While) and (node is parent.test or _keeps_count(node)):
            continue
        if isinstance(node, kind):
            yield from ((parent, node, simpler) for simpler in _simpler(node))
        yield from _edits(node, kind)


def _keeps_count(statement):
    return (
        ast.unparse(statement).removeprefix("if ").startswith(tuple(f"{i} {op}" for i in "ijl" for op in ("+=", ">=")))
    )


def _simpler(node):
    if isinstance(node, ast.stmt):
        return [[], *([node.body] if isinstance(node, ast.If | ast.For) else [])]
    if isinstance(getattr(node, "ctx", None), ast.Store) or isinstance(node, ast.Slice | ast.Attribute):
        return []
    parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    if isinstance(node, ast.Call):
        parts = [*node.args, *([node.func.value] if isinstance(node.func, ast.Attribute) else [])]
    return [part for part in parts if not isinstance(part, ast.Slice) and ast.unparse(part) not in ("np", "math")]


def _apply(parent, node, simpler):
    for name, value in ast.iter_fields(parent):
        if value is node:
            setattr(parent, name, simpler)
        elif isinstance(value, list) and node in value:
            at = value.index(node)
            value[at : at + 1] = simpler if isinstance(simpler, list) else [simpler]
