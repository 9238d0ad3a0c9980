"""Finds the names that a typed graph looks up in vain, as in `np.sqr(x)`, `x.summ()` or an undefined variable.

Python has the best words for such a slip, so `--strict` lets the line run and raise.
"""

from __future__ import annotations

from types import ModuleType

import numpy as np

from nbcompiler.ir.graph import Node
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.types import Array, Literal, Scalar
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
    return False
