"""The scalar table: every machine operation, with its meaning, its spelling in Numba source and its derivative.

Operands have one machine type, and nothing here traps or raises. Promotion and Python's checks are the library's
business. `scalar::` ops on integers wrap. `index::` ops are exact: whoever emits one knows that it cannot overflow,
which lets range analysis treat it as algebra. A half float is only cast and selected: its arithmetic is float32's.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Node
from nbcompiler.ir.schema import Level, declare
from nbcompiler.ir.types import B8, F16, Scalar, Type


@dataclass(frozen=True)
class ScalarOp:
    arity: int
    evaluate: Callable[..., Any]
    cpu: dict[str, str]
    """Numba source, for each group of dtype kinds (`b`, `i`, `u`, `f`) that the op accepts."""
    derivative: str | None = None
    """On floats, its partial derivative by each of the operands `a`, `b` and `c`, where `y` is the result. A call names
    a row of this table, or else one of `scipy.special`. At a kink it is the mean of the two sides."""
    cost: int = 1
    """Roughly the time for one element of a vector loop, in adds."""
    is_test: bool = False

    def spelling(self, kind: str) -> str | None:
        return next((text for kinds, text in self.cpu.items() if kind in kinds), None)


def _overflows(exact: Callable[[int, int], int]) -> Callable[..., Any]:
    return lambda a, b: np.bool_(not -(2**63) <= exact(int(a), int(b)) < 2**63)


def _fused_multiply_add(a: Any, b: Any, c: Any) -> Any:
    if not (np.isfinite(a) and np.isfinite(b) and np.isfinite(c)):
        return c if np.isfinite(a) and np.isfinite(b) else a * b + c
    from fractions import Fraction  # only the reference interpreter needs it

    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    if abs(exact) > sys.float_info.max:
        return type(a)(np.inf if exact > 0 else -np.inf)
    return type(a)(float(exact)) if exact else a * b + c


def _function(ufunc: np.ufunc, derivative: str, cost: int) -> ScalarOp:
    return ScalarOp(ufunc.nin, ufunc, {"f": f"{ufunc.__name__}({', '.join(['{}'] * ufunc.nin)})"}, derivative, cost)


def _special(name: str, in_scipy: str, derivative: str, cost: int) -> ScalarOp:
    """SciPy is slow to import, and only the reference interpreter and the folding of constants need it."""
    spelling = {"f": name + "({})"}
    return ScalarOp(1, lambda x: getattr(import_module("scipy.special"), in_scipy)(x), spelling, derivative, cost)


def _to_the_greater(first: str, second: str) -> str:
    return f"1 if {second} < {first} else 0.5 if a == b else 0, 1 if {first} < {second} else 0.5 if a == b else 0"


ANY_KIND = "biuf"
VECTOR_MATH: dict[np.ufunc, tuple[str, int]] = {
    np.exp: ("y", 24),
    np.exp2: ("y * log(2)", 24),
    np.expm1: ("exp(a)", 24),
    np.log: ("1 / a", 24),
    np.log2: ("1 / log(2) / a", 24),
    np.log10: ("1 / log(10) / a", 24),
    np.log1p: ("1 / (1 + a)", 24),
    np.sinh: ("cosh(a)", 24),
    np.cosh: ("sinh(a)", 24),
    np.tanh: ("(1 - y) * (1 + y)", 24),
    np.sin: ("cos(a)", 24),
    np.cos: ("-sin(a)", 24),
    np.tan: ("1 + y * y", 24),
    np.arcsin: ("1 / sqrt((1 - a) * (1 + a))", 24),
    np.arccos: ("-1 / sqrt((1 - a) * (1 + a))", 24),
    np.arctan: ("1 / (1 + a * a)", 24),
    np.fmod: ("1, rint((y - a) / b)", 24),
    np.arctan2: ("b / hypot(a, b) / hypot(a, b), -a / hypot(a, b) / hypot(a, b)", 48),
    np.arcsinh: ("1 / hypot(a, 1)", 48),
    np.arccosh: ("1 / (sqrt(a - 1) * sqrt(a + 1))", 48),
    np.arctanh: ("1 / ((1 - a) * (1 + a))", 48),
    np.cbrt: ("1 / (3 * y * y)", 48),
    np.hypot: ("0 if y == 0 else a / y, 0 if y == 0 else b / y", 48),
    np.power: ("0 if b == 0 else b * power(a, b - 1), 0 if a == 0 else y * log(a)", 96),
}
"""These have an inline vector form, for the loops that array ops make. Each row has the derivative, and that form's
cost. All else calls the C library."""
INSTRUCTIONS: dict[np.ufunc, str] = {
    **dict.fromkeys((np.floor, np.ceil, np.trunc, np.rint), "0"),
    np.copysign: "0 if a == 0 else 1 if a == y else -1, 0",
}
C_MATH: dict[np.ufunc, str] = {np.nextafter: "1, 0"}
SPECIAL = {
    "erf": ("erf", "2 / sqrt(pi) * exp(-a * a)", 96),
    "erfc": ("erfc", "-2 / sqrt(pi) * exp(-a * a)", 96),
    "lgamma": ("gammaln", "psi(a)", 120),
}
"""By their names in the C library, the functions that NumPy lacks, with SciPy's names, derivatives and costs."""
VECTOR_KINDS = {f"scalar::{name}" for name in ("erf", "erfc", *(function.__name__ for function in VECTOR_MATH))}

SCALAR_OPS: dict[str, ScalarOp] = {
    "scalar::add": ScalarOp(2, np.add, {"f": "{} + {}", "iu": "wrapping_add({}, {})", "b": "{} | {}"}, "1, 1"),
    "scalar::sub": ScalarOp(2, np.subtract, {"f": "{} - {}", "iu": "wrapping_sub({}, {})"}, "1, -1"),
    "scalar::mul": ScalarOp(2, np.multiply, {"f": "{} * {}", "iu": "wrapping_mul({}, {})", "b": "{} & {}"}, "b, a"),
    "scalar::div": ScalarOp(2, np.divide, {"f": "{} / {}"}, "1 / b, -y * (1 / b)", cost=4),
    "scalar::fma": ScalarOp(3, _fused_multiply_add, {"f": "fma({}, {}, {})"}, "b, a, 1"),
    # An adjoint times a partial derivative. What has no bearing on the result passes on 0, even through a NaN.
    "scalar::chain": ScalarOp(2, lambda a, b: a * b if a else a, {"f": "chain({}, {})"}, "b, a"),
    "scalar::neg": ScalarOp(1, np.negative, {"iuf": "negative({})"}, "-1"),
    "scalar::abs": ScalarOp(1, np.absolute, {"if": "absolute({})"}, "1 if 0 < a else -1 if a < 0 else 0"),
    "scalar::floordiv": ScalarOp(2, np.floor_divide, {"iu": "floor_divide({}, {})"}, cost=20),
    "scalar::mod": ScalarOp(2, np.remainder, {"iu": "remainder({}, {})"}, cost=20),
    "scalar::and": ScalarOp(2, np.bitwise_and, {"biu": "{} & {}"}),
    "scalar::or": ScalarOp(2, np.bitwise_or, {"biu": "{} | {}"}),
    "scalar::xor": ScalarOp(2, np.bitwise_xor, {"biu": "{} ^ {}"}),
    "scalar::not": ScalarOp(1, np.invert, {"biu": "invert({})"}),
    "scalar::shl": ScalarOp(2, np.left_shift, {"iu": "left_shift({}, {})"}),
    "scalar::shr": ScalarOp(2, np.right_shift, {"iu": "right_shift({}, {})"}),
    "scalar::min": ScalarOp(2, np.minimum, {ANY_KIND: "minimum({}, {})"}, _to_the_greater("b", "a")),
    "scalar::max": ScalarOp(2, np.maximum, {ANY_KIND: "maximum({}, {})"}, _to_the_greater("a", "b")),
    "scalar::lt": ScalarOp(2, np.less, {ANY_KIND: "{} < {}"}, is_test=True),
    "scalar::le": ScalarOp(2, np.less_equal, {ANY_KIND: "{} <= {}"}, is_test=True),
    "scalar::eq": ScalarOp(2, np.equal, {ANY_KIND: "{} == {}"}, is_test=True),
    "scalar::ne": ScalarOp(2, np.not_equal, {ANY_KIND: "{} != {}"}, is_test=True),
    # The steps of a reduction, which may be taken in any order and so in vector lanes. The extremes skip NaNs.
    "scalar::reorderable_add": ScalarOp(2, np.add, {"f": "reorderable_add({}, {})"}),
    "scalar::reorderable_min": ScalarOp(2, np.fmin, {"f": "reorderable_min({}, {})"}),
    "scalar::reorderable_max": ScalarOp(2, np.fmax, {"f": "reorderable_max({}, {})"}),
    # A number that is on the same side of `c` as `hypot(a, b)` is, and is finite if that is.
    "scalar::hypot_beside": ScalarOp(3, lambda a, b, c: np.hypot(a, b), {"f": "hypot_beside({}, {}, {})"}, cost=12),
    "scalar::sqrt": _function(np.sqrt, "0.5 / y", cost=6),
    **{f"scalar::{f.__name__}": _function(f, derivative, cost=1) for f, derivative in INSTRUCTIONS.items()},
    **{f"scalar::{f.__name__}": _function(f, *row) for f, row in VECTOR_MATH.items()},
    **{f"scalar::{f.__name__}": _function(f, derivative, cost=120) for f, derivative in C_MATH.items()},
    **{f"scalar::{name}": _special(name, *row) for name, row in SPECIAL.items()},
    "index::add": ScalarOp(2, np.add, {"i": "{} + {}"}, cost=0),
    "index::sub": ScalarOp(2, np.subtract, {"i": "{} - {}"}, cost=0),
    "index::mul": ScalarOp(2, np.multiply, {"i": "{} * {}"}, cost=0),
    "index::add_overflows": ScalarOp(2, _overflows(int.__add__), {"i": "add_overflows({}, {})"}, is_test=True),
    "index::sub_overflows": ScalarOp(2, _overflows(int.__sub__), {"i": "sub_overflows({}, {})"}, is_test=True),
    "index::mul_overflows": ScalarOp(2, _overflows(int.__mul__), {"i": "mul_overflows({}, {})"}, is_test=True),
    "index::within": ScalarOp(2, lambda i, n: np.bool_(0 <= i < n), {"i": "within({}, {})"}, is_test=True),
    # An index that is less than a whole turn outside 0..n, brought back in.
    "index::wrap": ScalarOp(2, lambda i, n: i + n if i < 0 else i - (n if i >= n else 0), {"i": "wrap({}, {})"}),
}


def is_machine_scalar(type_: Type) -> bool:
    return isinstance(type_, Scalar) and not type_.is_python


def _check(node: Node) -> str | None:
    op, type_ = SCALAR_OPS[node.kind], node.inputs[0].type
    if not isinstance(type_, Scalar) or type_.is_python or type_ == F16 or op.spelling(type_.dtype.kind) is None:
        return f"it is not defined on {type_}"
    if any(value.type != type_ for value in node.inputs):
        return "its operands differ in type"
    result = B8 if op.is_test else type_
    return None if node.output.type == result else f"it gives {result}"


def _check_select(node: Node) -> str | None:
    types = [value.type for value in node.inputs]
    return None if types == [B8, node.output.type, node.output.type] else "it needs a b8 and two values of its type"


def _check_cast(node: Node) -> str | None:
    return None if all(is_machine_scalar(v.type) for v in (*node.inputs, node.output)) else "it needs machine scalars"


for _kind, _op in SCALAR_OPS.items():
    declare(_kind, ", ".join("abc"[: _op.arity]), Level.NATIVE, evaluate=_op.evaluate, check=_check)

declare("scalar::select", "test, a, b", Level.NATIVE, evaluate=lambda test, a, b: a if test else b, check=_check_select)
declare("scalar::cast", "value", Level.NATIVE, check=_check_cast)  # to the type of its output, as `astype` does
