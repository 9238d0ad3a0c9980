"""Finds the names that a typed graph looks up in vain, as in `np.sqr(x)`, `x.summ()` or an undefined variable.

Python has the best words for such a slip, so `--strict` lets the line run and raise.
"""

from __future__ import annotations

from types import ModuleType

import numpy as np

from nbcompiler.ir.control import flows_into
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.types import ANY, Array, Literal, Scalar
from nbcompiler.passes.types.type_rules import type_at_use


def is_typo(node: Node) -> bool:
    if node.op == "py::bound":
        return type_at_use(node.inputs[0]) == Literal(UNBOUND)
    if node.op not in ("py::getattr", "py::method"):
        return False
    match type_at_use(node.inputs[0]):
        case Array():
            return not hasattr(np.ndarray, node.attrs["name"])
        case Scalar(cls=cls):
            return not hasattr(cls, node.attrs["name"])
        case Literal(value=ModuleType() as module):
            return node.attrs["name"] not in dir(module)
    return not hasattr(np.ndarray, node.attrs["name"]) and _is_unknown_only_through(node)


def _is_unknown_only_through(node: Node) -> bool:
    """Whether an operand lacks a type only because a loop brings the node's own result back to it."""
    pending, seen = node.inputs[:1], set[Value]()
    while pending:
        value = pending.pop()
        if value.type == ANY and value not in seen:
            seen.add(value)
            sources = [] if value.node is node else flows_into(value) or value.node.inputs
            if value.node is not node and not any(source.type == ANY for source in sources):
                return False
            pending += sources
    return node.output in seen
