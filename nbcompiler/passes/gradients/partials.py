"""The chain rule for one scalar op, from the derivative in its row of the scalar table.

%y = scalar::sin(%a)    ->    %d_a = scalar::chain(%d_y, scalar::cos(%a))
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from functools import cache

import numpy as np

from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.types import F64
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder
from nbcompiler.ops.routines import ufunc_named
from nbcompiler.ops.scalars import SCALAR_OPS, SPECIAL
from nbcompiler.passes.gradients.arrays import Lookup
from nbcompiler.passes.gradients.refusals import WRITE_IT_OUT, no_gradient

SPECIAL_FUNCTIONS = {
    **{name: SCALAR_OPS[f"scalar::{name}"].derivative for name in ("cbrt", "exp2", "expm1", "log1p")},
    **{name: derivative for name, derivative, _ in SPECIAL.values()},
    "betaln": "psi(a) - psi(a + b), psi(b) - psi(a + b)",
    "entr": "-1 - log(a)",
    "erfcx": "2 * a * y - 2 / sqrt(pi)",
    "erfinv": "sqrt(pi) / 2 * exp(y * y)",
    "gamma": "y * psi(a)",
    "i0": "i1(a)",
    "j0": "-j1(a)",
    "j1": "0.5 if a == 0 else j0(a) - y / a",
    "expit": "y * (1 - y)",
    "logit": "1 / (a * (1 - a))",
    "log_expit": "1 / (1 + exp(a))",
    "log_ndtr": "exp(-a * a / 2 - y) / sqrt(2 * pi)",
    "ndtr": "exp(-a * a / 2) / sqrt(2 * pi)",
    "ndtri": "sqrt(2 * pi) * exp(y * y / 2)",
    "poch": "y * (psi(a + b) - psi(a)), y * psi(a + b)",
    "psi": "_zeta(2, a)",
    "xlog1py": "log1p(b), 0 if a == 0 else a / (1 + b)",
    "xlogy": "log(b), 0 if a == 0 else a / b",
}
"""The derivatives of those ufuncs of `scipy.special` whose own inner loops run, written as in the scalar table."""

SCALE_THE_DRAW = "Draw with fixed parameters, and then scale, as in `mean + spread * rng.normal()`."
OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Lt: "lt", ast.Eq: "eq"}


def derivative_of(node: Node) -> str | None:
    if node.kind in SCALAR_OPS:
        return SCALAR_OPS[node.kind].derivative
    is_real_special = node.attrs.get("routine", "").startswith("special.") and set(node.attrs["loop"]) <= set("fd->")
    return SPECIAL_FUNCTIONS.get(node.attrs["routine"].removeprefix("special.")) if is_real_special else None


@cache
def _parsed(derivative: str) -> list[ast.expr]:
    tree = ast.parse(derivative, mode="eval").body
    return tree.elts if isinstance(tree, ast.Tuple) else [tree]


def varying_slots(node: Node) -> list[int]:
    """The operands by which a node's derivative may be other than 0."""
    derivative = derivative_of(node) if node.kind in SCALAR_OPS else None
    flat = [slot for slot, each in enumerate(_parsed(derivative or "()")) if getattr(each, "value", None) == 0]
    return [slot for slot in range(len(node.inputs)) if slot not in flat]


def varying_operands(node: Node) -> list[Value]:
    return [node.inputs[slot] for slot in varying_slots(node)]


def pulled_back(b: Builder, node: Node, slot: int, adjoint: Value, primal: Lookup) -> Value:
    """What the adjoint of a node's result adds to that of one operand."""
    if node.kind == "scalar::cast":
        return b.cast(adjoint, dtype_of(node.inputs[0]))
    if node.kind == "scalar::select":
        return b.select(primal(node.inputs[0]), *((adjoint, 0) if slot == 1 else (0, adjoint)))
    if (derivative := derivative_of(node)) is None:
        name = getattr(node.attrs.get("call"), "label", node.attrs.get("routine", node.kind))
        advice = SCALE_THE_DRAW if node.kind == "random::draw" else WRITE_IT_OUT
        raise no_gradient(f"there is no rule for the derivative of {name}", node.source, advice)
    names = dict(zip("abc", node.inputs)) | {"y": node.output}
    partial = _evaluate(b, _parsed(derivative)[slot], dtype_of(adjoint), lambda name: primal(names[name]))
    if not partial.is_constant or not np.isfinite(partial.constant):
        return b.op("chain", adjoint, partial)
    if abs(partial.constant) == 1:
        return adjoint if partial.constant == 1 else b.op("neg", adjoint)
    return b.op("mul", adjoint, partial)


def _evaluate(b: Builder, formula: ast.expr, dtype: np.dtype[np.generic], named: Callable[[str], Value]) -> Value:
    def value(part: ast.expr) -> Value:
        match part:
            case ast.Constant(value=int(number) | float(number)):
                return b.constant(number, dtype)
            case ast.Name(id=name):
                return b.constant(math.pi, dtype) if name == "pi" else named(name)
            case ast.UnaryOp(operand=operand):
                return b.op("neg", value(operand))
            case ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right]):
                return b.op(OPERATORS[type(op)], value(left), value(right))
            case ast.IfExp(test=test, body=yes, orelse=no):
                return b.select(value(test), value(yes), value(no))
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return _call(b, name, [*map(value, arguments)])
        raise AssertionError(f"{ast.unparse(part)} has no meaning in a derivative")

    return value(formula)


def _call(b: Builder, name: str, operands: list[Value]) -> Value:
    if f"scalar::{name}" in SCALAR_OPS:
        return b.op(name, *operands)
    routine, wide = f"special.{name}", [b.cast(operand, F64.dtype) for operand in operands]
    if "d" * len(wide) + "->d" not in getattr(ufunc_named(routine), "types", ()):
        raise no_gradient(f"its derivative needs {routine}, which this version of SciPy lacks", b.source)
    result = b.pure("routine::element", wide, F64, routine=routine, loop="d" * len(wide) + "->d")
    return b.cast(result, dtype_of(operands[0]))
