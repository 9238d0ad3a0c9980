"""A glance at a cell's statements that spares most cells the passes: whether compiling them could pay at all."""

from __future__ import annotations

import ast
import math
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from nbcompiler.frontend import scopes
from nbcompiler.library.solvers import solver_of
from nbcompiler.ops.values.scripted import script_of
from nbcompiler.tasks.sources import is_users_definition

LOOPS = ast.For | ast.While | ast.comprehension
OPERATIONS = ast.BinOp | ast.AugAssign | ast.Compare
MANY_ELEMENTS = 250_000
"""No run of array operations on fewer saves what a compilation for one run must."""


class Prospects:
    def __init__(self, statements: list[ast.stmt], namespace: dict[str, Any]) -> None:
        nodes, self.namespace = list(scopes.in_scope(statements)), namespace
        self.has_loop = any(isinstance(node, LOOPS) for node in nodes)
        self.operators = sum(isinstance(node, OPERATIONS) for node in nodes)
        self.callees = [node.func for node in nodes if isinstance(node, ast.Call)]
        self.names = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
        self.names += scopes.written(node for node in nodes if isinstance(node, ast.AugAssign))
        self.literals = math.prod(map(_literal_extent, nodes))

    def may_gain(self) -> bool:
        """Whether there is a loop, a helper that is not compiled yet, or two operations on what may be large arrays."""
        callees = [self._meaning(callee) for callee in self.callees]
        if (
            self.has_loop
            or any(map(solver_of, callees))
            or any(type(f) is FunctionType and is_users_definition(f) and not script_of(f) for f in callees)
        ):
            return True
        if self.operators + sum(type(callee).__module__.startswith("numpy") for callee in callees) < 2:
            return False
        return self.literals * math.prod(_extent(self.namespace.get(name)) for name in self.names) >= MANY_ELEMENTS

    def _meaning(self, callee: ast.expr) -> Any:
        """What a dotted name now means, as far as that can be told with no code run. A method is its class's."""
        if isinstance(callee, ast.Name):
            return self.namespace.get(callee.id)
        if not isinstance(callee, ast.Attribute):
            return None
        owner = self._meaning(callee.value)
        holders = [owner] if type(owner) is ModuleType else type(owner).__mro__
        return next((vars(holder)[callee.attr] for holder in holders if callee.attr in vars(holder)), None)


def _extent(value: Any) -> float:
    """The most by which a value can multiply the size of an array, by broadcasting or as a length."""
    if type(value) is np.ndarray:
        return max(value.size, 1)
    if type(value) in (int, float, complex) or issubclass(type(value), np.number):
        return float(min(max(1, value.real), MANY_ELEMENTS))
    return 1 if value is None or callable(value) or type(value) in (ModuleType, str, bool) else math.inf


def _literal_extent(node: ast.AST) -> float:
    match node:
        case ast.BinOp(ast.Constant(int()), ast.Pow() | ast.LShift()):
            return math.inf
        case ast.Constant(value):
            return _extent(value) if isinstance(value, int | float) else 1
    return 1
